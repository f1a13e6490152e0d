# Alerts on the metrics of `railmap doctor --state FILE --metrics FILE`. Name this file under
# rule_files in prometheus.yml. A check is 0 pass, 1 unknown, 2 warn or 3 fail. The times suit a
# call every five or ten minutes, from kubernetes/daemonset.yaml, cron or a timer:
#   railmap doctor --quiet --state /var/lib/railmap/doctor.json \
#       --metrics /var/lib/prometheus/node-exporter/railmap-doctor.prom
groups:
  - name: railmap-doctor
    rules:
      - alert: RailmapCheckFails
        expr: railmap_doctor_check_status{check!~"flapping-port|port-errors"} == 3
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails {{ $labels.check }} {{ $labels.subject }}"

      # doctor keeps each of these three at warn or fail for a day, so no scrape misses one.
      - alert: RailmapLinkFlapped
        expr: railmap_doctor_check_status{check="flapping-port"} >= 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.subject }} lost its link"
      - alert: RailmapPortErrors
        expr: railmap_doctor_check_status{check="port-errors"} >= 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.subject }} counts errors"
      - alert: RailmapPortVanished
        expr: railmap_doctor_check_status{check="port-vanished"} >= 2
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.subject }} is gone"

      - alert: RailmapCountersUnknown
        expr: railmap_doctor_check_status{check=~"flapping-port|port-errors"} == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} cannot judge {{ $labels.check }} {{ $labels.subject }}"
      - alert: RailmapDoctorStale
        expr: time() - railmap_doctor_timestamp_seconds > 1800
        labels: {severity: warning}
        annotations:
          summary: "railmap doctor has not run on {{ $labels.instance }} for 30 minutes"
      - alert: RailmapDoctorMissing
        expr: last_over_time(railmap_doctor_timestamp_seconds[1d]) unless railmap_doctor_timestamp_seconds
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} no longer serves the metrics of railmap doctor"
