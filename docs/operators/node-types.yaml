# Two invented types of node that can be bought.
apiVersion: v1
kind: Node
metadata: {name: half, annotations: {batchsched/price: "5.5"}}
status:
  allocatable: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 4, pods: 110}
---
apiVersion: v1
kind: Node
metadata: {name: whole, annotations: {batchsched/price: "10"}}
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8, pods: 110}
