# Two MPIJobs, of which the first takes every accelerator. Workers state only limits, every pod has
# an init container, and the urgent job names its priority class on the Worker template alone.
apiVersion: v1
kind: Node
metadata: {name: accelerated}
status:
  allocatable: {cpu: 96, memory: 384Gi, habana.ai/gaudi: 8, hugepages-2Mi: 160Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata: {name: small}
status:
  allocatable: {cpu: 1, memory: 2Gi, pods: 110}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: deadline}
value: 5000
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: routine, creationTimestamp: 2026-01-01T08:00:00Z}
spec:
  mpiReplicaSpecs:
    Launcher: &launcher
      replicas: 1
      template:
        spec:
          initContainers:
            - name: fetch
              resources: {requests: {cpu: 200m}, limits: {cpu: 4, memory: 4Gi}}
          containers:
            - name: mpirun
              resources: {limits: {cpu: 2, memory: 1Gi}}
    Worker:
      replicas: 2
      template:
        spec: &worker
          initContainers:
            - name: fetch
              resources: {limits: {cpu: 4, memory: 4Gi}}
          containers:
            - name: train
              resources:
                limits: {cpu: 40, habana.ai/gaudi: 4, hugepages-2Mi: 80Gi}
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: urgent, creationTimestamp: 2026-01-01T09:00:00Z}
spec:
  mpiReplicaSpecs:
    Launcher: *launcher
    Worker:
      replicas: 1
      template:
        spec:
          <<: *worker
          priorityClassName: deadline
