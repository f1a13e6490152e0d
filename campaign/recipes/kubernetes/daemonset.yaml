# On every GPU node: writes its topology to /var/lib/railmap and doctor's metrics to node_exporter's
# textfile folder, and is Ready while doctor finds no failure. Readiness leaves the state out, so a
# link that went down once does not change it. It claims no GPU, so it is privileged in order to see
# the devices.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: railmap-node
spec:
  selector:
    matchLabels: {app: railmap-node}
  template:
    metadata:
      labels: {app: railmap-node}
    spec:
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      hostNetwork: true
      containers:
        - name: railmap
          image: railmap:latest
          command: [sh, -c]
          args:
            - |
              railmap show --json > /var/lib/railmap/host.json
              railmap plan -o /var/lib/railmap/plan
              trap exit TERM
              while :; do
                railmap doctor --quiet --state /var/lib/railmap/doctor.json \
                  --metrics /textfile/railmap-doctor.prom
                sleep 300 & wait $!
              done
          readinessProbe:
            exec:
              command: [railmap, doctor]
            periodSeconds: 300
            timeoutSeconds: 60
          securityContext: {privileged: true}
          volumeMounts:
            - {name: state, mountPath: /var/lib/railmap}
            - {name: textfile, mountPath: /textfile}
      volumes:
        # node_exporter's --collector.textfile.directory
        - name: textfile
          hostPath: {path: /var/lib/prometheus/node-exporter, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/railmap, type: DirectoryOrCreate}
