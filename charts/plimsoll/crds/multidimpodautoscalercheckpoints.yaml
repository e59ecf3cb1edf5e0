# Generated from the types in crates/api. To regenerate:
#   PLIMSOLL_UPDATE_CRDS=1 cargo test -p plimsoll-api --test crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes/kubernetes/pull/63797
  name: multidimpodautoscalercheckpoints.autoscaling.k8s.io
spec:
  group: autoscaling.k8s.io
  names:
    kind: MultidimPodAutoscalerCheckpoint
    plural: multidimpodautoscalercheckpoints
    shortNames:
    - mpacheckpoint
    singular: multidimpodautoscalercheckpoint
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          The usage history of one container under a MultidimPodAutoscaler or an
          EffectiveVerticalPodAutoscaler.
        properties:
          spec:
            description: Whose history this is.
            properties:
              containerName:
                description: The container's name in the workload's pods.
                type: string
              mpaObjectName:
                description: >-
                  The MultidimPodAutoscaler in the same namespace, or "evpa:" and the
                  EffectiveVerticalPodAutoscaler.
                type: string
            type: object
          status:
            description: The history.
            properties:
              cpuHistogram:
                description: CPU samples.
                properties:
                  bucketWeights:
                    description: The weight of each bucket by index, scaled so that the heaviest is 10000.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  referenceTimestamp:
                    description: The time at which a sample has its nominal weight. Later ones weigh more.
                    format: date-time
                    nullable: true
                    type: string
                  totalWeight:
                    description: The true weight of all buckets together.
                    type: number
                type: object
              firstSampleStart:
                description: The time of the oldest CPU sample.
                format: date-time
                nullable: true
                type: string
              lastSampleStart:
                description: The time of the newest CPU sample.
                format: date-time
                nullable: true
                type: string
              lastUpdateTime:
                description: When the checkpoint was written.
                format: date-time
                nullable: true
                type: string
              memoryHistogram:
                description: The memory peak of each pod in each window that has ended.
                properties:
                  bucketWeights:
                    description: The weight of each bucket by index, scaled so that the heaviest is 10000.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  referenceTimestamp:
                    description: The time at which a sample has its nominal weight. Later ones weigh more.
                    format: date-time
                    nullable: true
                    type: string
                  totalWeight:
                    description: The true weight of all buckets together.
                    type: number
                type: object
              totalSamplesCount:
                description: How many CPU samples there have been.
                type: integer
              version:
                description: The format of this status.
                type: string
            type: object
        type: object
    served: true
    storage: true
