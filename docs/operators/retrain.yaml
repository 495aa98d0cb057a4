apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: retrain, namespace: shop}
spec:
  queue: product
  priorityClassName: high
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          containers:
            - {name: main, resources: {limits: {nvidia.com/gpu: 4, cpu: 16}}}
