# One of everything, for the tests of file forms and for the fuzz to damage.
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {zone: east, driver: "535.10", racked: "2026-03-01", fast: "true"}
  annotations:
    note: café
    volcano.sh/oversubscription-cpu: "500"
    volcano.sh/node-vgpu-register: "GPU-a,10,16000,NVIDIA-T4,true,hami-core:"
spec:
  taints:
    - {key: gpu, value: present, effect: NoSchedule}
status:
  allocatable: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "4", pods: "110"}
  capacity: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "4", pods: "110"}
  images:
    - {names: ["trainer:1"], sizeBytes: 1000}
---
apiVersion: v1
kind: Namespace
metadata:
  name: lab
  annotations: {scheduling.volcano.sh/queue-name: research}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: high}
value: 1000
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: research}
spec:
  weight: 2
  reclaimable: false
  capability: {cpu: "12"}
  guarantee: {resource: {cpu: "1"}}
  affinity:
    nodeGroupAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [gold]}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: rack}
spec:
  tier: 1
  members:
    - {type: Node, selector: {regexMatch: {pattern: "^gpu-[0-9]+$"}}}
    - {type: Node, selector: {labelMatch: {matchLabels: {zone: east}}}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: train
  namespace: lab
  creationTimestamp: "2026-03-01T09:00:00Z"
  annotations: {sla-waiting-time: 1h}
spec:
  minMember: 1
  minTaskMember: {worker: 1}
  minResources: {cpu: "2"}
  priorityClassName: high
  networkTopology: {mode: hard, highestTierAllowed: 1}
  subGroupPolicy:
    - {name: stage, matchLabelKeys: [stage], subGroupSize: 1}
---
apiVersion: v1
kind: Pod
metadata:
  name: train-0
  namespace: lab
  labels: {stage: "0"}
  annotations:
    scheduling.k8s.io/group-name: train
    volcano.sh/vgpu-ids-new: "GPU-a,NVIDIA,4000,25:;"
spec:
  schedulerName: volcano
  nodeName: gpu-1
  initContainers:
    - {name: proxy, restartPolicy: Always, resources: {requests: {cpu: 100m}}}
  containers:
    - name: main
      image: trainer:1
      ports:
        - {containerPort: 80, hostPort: 8080}
      resources:
        requests: {cpu: "1.5", memory: "1e9"}
        limits: {volcano.sh/vgpu-memory: "4000"}
  tolerations:
    - {key: gpu, operator: Exists}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: zone, operator: In, values: [east]}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 5
          podAffinityTerm: {topologyKey: zone, labelSelector: {}, matchLabelKeys: [stage]}
  topologySpreadConstraints:
    - {topologyKey: zone, maxSkew: 1, labelSelector: {matchLabels: {stage: "0"}}}
status:
  phase: Running
  conditions:
    - {type: PodScheduled, status: "True", lastTransitionTime: "2026-03-01T09:00:05Z"}
  containerStatuses:
    - {name: main, resources: {requests: {cpu: "2"}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: keep, namespace: lab}
spec: {selector: {matchLabels: {stage: "0"}}}
status: {disruptionsAllowed: 1}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: cap, namespace: lab}
status: {hard: {requests.cpu: "10"}, used: {requests.cpu: "2"}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: sweep}
spec:
  minAvailable: 2
  tasks:
    - name: worker
      replicas: 2
      partitionPolicy: {partitionSize: 1, minPartitions: 2}
      template: {spec: {containers: [{name: main, resources: {requests: {cpu: "1"}}}]}}
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: ring}
spec:
  runPolicy: {schedulingPolicy: {queue: research}}
  mpiReplicaSpecs:
    Launcher: {template: {spec: {containers: [{name: main}]}}}
    Worker: {replicas: 2, template: {spec: {containers: [{name: main}]}}}
---
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: flow}
spec:
  tfReplicaSpecs:
    PS: {replicas: 1, template: {spec: {containers: [{name: main}]}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: report}
spec:
  parallelism: 2
  template:
    spec:
      schedulerName: volcano
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data}}
      containers: [{name: main}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: scheduler}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate"
    tiers:
    - plugins:
      - name: gang
        enablePreemptable: false
