# Alerts on a verdict's metrics.prom, for Prometheus's rule_files. A rehearsal raises none.
groups:
  - name: railmap-cluster
    rules:
      - alert: RailmapClusterFailed
        expr: railmap_cluster_verdict{verdict="fail", origin!="simulated"} == 1
        labels: {severity: critical}
        annotations:
          summary: railmap found faults. Its ticket.md lists them.

      - alert: RailmapClusterIncomplete
        expr: railmap_cluster_verdict{verdict="incomplete", origin!="simulated"} == 1
        labels: {severity: warning}
        annotations:
          summary: railmap could not prove that the cluster is healthy.

      - alert: RailmapPortBad
        expr: railmap_port_health{health=~"slow|faulty|dead", origin!="simulated"} == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} {{ $labels.nic }} is {{ $labels.health }}."

      # For weekly runs. A retest of a few hosts does not make the other hosts' results new.
      - alert: RailmapRunStale
        expr: >-
          time() - railmap_cluster_oldest_result_timestamp_seconds{origin!="simulated"}
          > 8 * 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: railmap's verdict rests on results that are more than eight days old.
