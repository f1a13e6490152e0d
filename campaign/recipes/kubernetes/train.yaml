# Training on two nodes, each worker on its own NIC, cores and memory. The image needs PyTorch and
# railmap. A VM hides its PCI tree, so the topology comes from a ConfigMap: see topology.sh.
# Put in your own image name, and your device plug-in's name for rdma/ib.
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {job-name: train}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      containers:
        - name: train
          image: your-training-image
          command: [torchrun, --nnodes=2, --nproc-per-node=gpu, "--node-rank=$(NODE_RANK)",
                    --master-addr=train-0.train, --no-python]
          args: [railmap, exec, --, python3, train.py]
          env:
            - {name: NCCL_TOPO_FILE, value: /etc/railmap/topology.xml}
            - name: NODE_RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          securityContext:
            capabilities:
              add: [IPC_LOCK]
          resources:
            limits:
              nvidia.com/gpu: 8
              rdma/ib: 8
          volumeMounts:
            - {name: topology, mountPath: /etc/railmap}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: topology
          configMap: {name: railmap-topology}
        - name: shm
          emptyDir: {medium: Memory}
