# PodGroups and Queues as an API server stores them under Volcano's own CRDs: the same scopes,
# subresources, types and defaults. Fields that are not listed are kept without a check.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: podgroups.scheduling.volcano.sh}
spec:
  group: scheduling.volcano.sh
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups}
  versions:
    - name: v1beta1
      served: true
      storage: true
      # It has no status subresource.
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                minMember: {type: integer, minimum: 0}
                minTaskMember: {type: object, additionalProperties: {type: integer}}
                priorityClassName: {type: string}
                queue: {type: string, default: default}
            status:
              type: object
              properties:
                phase: {type: string, enum: [Pending, Inqueue, Running, Unknown, Completed]}
                running: {type: integer, minimum: 0}
                succeeded: {type: integer, minimum: 0}
                failed: {type: integer, minimum: 0}
                conditions:
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: queues.scheduling.volcano.sh}
spec:
  group: scheduling.volcano.sh
  scope: Cluster
  names: {kind: Queue, plural: queues}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                weight: {type: integer, default: 1, minimum: 1, maximum: 65535}
                dequeueStrategy: {type: string, default: traverse, enum: [fifo, traverse]}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                state: {type: string, enum: [Open, Closing, Closed, Unknown]}
