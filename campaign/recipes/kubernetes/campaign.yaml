# The campaign as a Kubeflow MPIJob. The first worker writes the run, to the claim railmap-runs.
#   docker build -f packaging/Containerfile --target mpijob -t railmap:mpijob .
#   kubectl apply -f campaign.yaml
# Put in your own image name, and your device plug-in's name for rdma/ib. For a --fabric that lists
# Kubernetes nodes, set RAILMAP_HOST_NAME in each worker to its node's name.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: railmap-campaign
spec:
  slotsPerWorker: 1
  runPolicy:
    backoffLimit: 0 # a failed verdict is an answer, and no reason to run again
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: launcher
              image: railmap:mpijob
              command: [mpirun, --allow-run-as-root, -wdir, /results, railmap-probe, campaign]
              args: [--preset, quick]
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: railmap:mpijob
              command: [/usr/sbin/sshd, -De, -o, StrictModes=no]
              securityContext:
                capabilities:
                  add: [IPC_LOCK]
              resources:
                limits:
                  nvidia.com/gpu: 8
                  rdma/ib: 8
              volumeMounts:
                - {name: results, mountPath: /results}
          volumes:
            - name: results
              persistentVolumeClaim: {claimName: railmap-runs}
