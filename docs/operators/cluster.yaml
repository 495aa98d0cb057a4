# The invented cluster of the operator's guide.
apiVersion: v1
kind: Node
metadata: {name: gpu-a}
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8, pods: 110}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-b}
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8, pods: 110}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-c}
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8, pods: 110}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-d}
spec: {unschedulable: true}
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8, pods: 110}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: low}
value: 10
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: high}
value: 100
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: research}
spec: {weight: 3, capability: {nvidia.com/gpu: 28}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: product}
spec: {weight: 1}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: sweep, namespace: lab}
spec: {queue: research, minMember: 2, priorityClassName: low}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: sweep-0
  namespace: lab
  annotations: {scheduling.k8s.io/group-name: sweep}
  ownerReferences: [{apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: sweep, controller: true}]
spec:
  schedulerName: volcano
  nodeName: gpu-a
  containers:
    - {name: main, resources: {limits: {nvidia.com/gpu: 4, cpu: 16}}}
  activeDeadlineSeconds: 21600
status: {phase: Running, startTime: "2026-08-01T08:30:00Z"}
---
apiVersion: v1
kind: Pod
metadata:
  name: sweep-1
  namespace: lab
  annotations: {scheduling.k8s.io/group-name: sweep}
  ownerReferences: [{apiVersion: kubeflow.org/v1, kind: PyTorchJob, name: sweep, controller: true}]
spec:
  schedulerName: volcano
  nodeName: gpu-b
  containers:
    - {name: main, resources: {limits: {nvidia.com/gpu: 2, cpu: 16}}}
  activeDeadlineSeconds: 21600
status: {phase: Running, startTime: "2026-08-01T08:30:00Z"}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: ranker, namespace: shop}
spec: {queue: product, minMember: 1, priorityClassName: high}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  name: ranker-0
  namespace: shop
  annotations: {scheduling.k8s.io/group-name: ranker}
  labels: {app: ranker}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: ranker, controller: true}]
spec:
  schedulerName: volcano
  nodeName: gpu-c
  containers:
    - {name: main, resources: {limits: {nvidia.com/gpu: 4, cpu: 62}}}
status: {phase: Running}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: ranker, namespace: shop}
spec: {minAvailable: 1, selector: {matchLabels: {app: ranker}}}
status: {disruptionsAllowed: 0}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: pretrain, namespace: lab}
spec:
  queue: research
  priorityClassName: high
  tasks:
    - name: worker
      replicas: 3
      template:
        spec:
          containers:
            - {name: main, resources: {limits: {nvidia.com/gpu: 4, cpu: 24}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: probe, namespace: lab}
spec:
  queue: research
  priorityClassName: low
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          containers:
            - {name: main, resources: {limits: {nvidia.com/gpu: 1, cpu: 4}}}
