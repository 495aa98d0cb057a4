# An invented pod, to count with `batchsched capacity`.
apiVersion: v1
kind: Pod
metadata:
  name: notebook
  namespace: lab
  annotations: {scheduling.volcano.sh/queue-name: research}
spec:
  schedulerName: volcano
  containers:
    - {name: main, resources: {limits: {nvidia.com/gpu: 2, cpu: 8}}}
