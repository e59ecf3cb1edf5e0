# Generated from the types in crates/api. To regenerate:
#   PLIMSOLL_UPDATE_CRDS=1 cargo test -p plimsoll-api --test crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: effectiveverticalpodautoscalers.autoscaling.crane.io
spec:
  group: autoscaling.crane.io
  names:
    kind: EffectiveVerticalPodAutoscaler
    plural: effectiveverticalpodautoscalers
    shortNames:
    - evpa
    singular: effectiveverticalpodautoscaler
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.updatePolicy.updateMode
      name: Mode
      type: string
    - jsonPath: .status.recommendation.containerRecommendations[0].target.cpu
      name: CPU
      type: string
    - jsonPath: .status.recommendation.containerRecommendations[0].target.memory
      name: Mem
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Sizes a workload's pods from several ranked estimators, and changes their size
          only past thresholds.
        properties:
          spec:
            description: Which pods to size, by which estimators, and how readily.
            properties:
              resourceEstimators:
                description: >-
                  Where estimates come from. Percentile and OOM are always among them, at
                  priority 0 unless listed.
                items:
                  properties:
                    config:
                      additionalProperties:
                        type: string
                      description: Settings, such as cpu-request-percentile.
                      type: object
                    priority:
                      description: The highest priority that has a value wins, and within it the largest value.
                      format: int64
                      type: integer
                    type:
                      description: >-
                        Percentile, OOM, or the name under which another controller writes into
                        status.currentEstimators.
                      type: string
                  type: object
                type: array
              resourcePolicy:
                description: The containers to size, and how.
                properties:
                  containerPolicies:
                    description: >-
                      A container takes the entry with its name, or else the entry for "*". One with
                      neither is left alone.
                    items:
                      properties:
                        containerName:
                          description: A container's name, or "*".
                          type: string
                        controlledResources:
                          description: Which of cpu and memory to size. The default is both.
                          items:
                            type: string
                          type: array
                        controlledValues:
                          description: >-
                            RequestsAndLimits, the default, keeps each limit in proportion to its request.
                            RequestsOnly leaves limits as they are.
                          enum:
                          - RequestsAndLimits
                          - RequestsOnly
                          type: string
                        maxAllowed:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: >-
                              ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: The most to recommend, by resource.
                          type: object
                        minAllowed:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: >-
                              ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: The least to recommend, by resource.
                          type: object
                        scaleDownPolicy:
                          description: "When the target may fall. Without it: below 35% for CPU and 40% for memory, at most every 12 hours."
                          properties:
                            metricThresholds:
                              additionalProperties:
                                properties:
                                  utilization:
                                    description: The estimate as a percentage of the present value.
                                    format: int32
                                    type: integer
                                type: object
                              description: By resource, how far the estimate has to be from the present value.
                              type: object
                            mode:
                              default: Auto
                              description: Auto, or Off for never in this direction.
                              type: string
                            stabilizationWindowSeconds:
                              default: 3600
                              description: After a change in this direction, the time until there may be another.
                              format: int32
                              type: integer
                          type: object
                        scaleUpPolicy:
                          description: "When the target may rise. Without it: above 95% of the present value, at most every 150 seconds."
                          properties:
                            metricThresholds:
                              additionalProperties:
                                properties:
                                  utilization:
                                    description: The estimate as a percentage of the present value.
                                    format: int32
                                    type: integer
                                type: object
                              description: By resource, how far the estimate has to be from the present value.
                              type: object
                            mode:
                              default: Auto
                              description: Auto, or Off for never in this direction.
                              type: string
                            stabilizationWindowSeconds:
                              default: 3600
                              description: After a change in this direction, the time until there may be another.
                              format: int32
                              type: integer
                          type: object
                      type: object
                    type: array
                type: object
              targetRef:
                description: The workload whose pods are sized. It has to be their top-most owner.
                properties:
                  apiVersion:
                    description: The workload's group and version, such as apps/v1.
                    type: string
                  kind:
                    description: A built-in workload kind, or any kind with a scale subresource.
                    type: string
                  name:
                    description: The workload's name, in the autoscaler's namespace.
                    type: string
                required:
                - kind
                - name
                type: object
                x-kubernetes-map-type: atomic
              updatePolicy:
                description: When recommendations reach pods. Without it they never do.
                properties:
                  minReplicas:
                    description: No pod is evicted while its controller has fewer live pods than this.
                    format: int32
                    type: integer
                  updateMode:
                    description: >-
                      Off, the default, only recommends. Initial sizes new pods. Recreate and Auto
                      also evict pods that differ from the target.
                    enum:
                    - "Off"
                    - Initial
                    - Recreate
                    - Auto
                    type: string
                type: object
            required:
            - targetRef
            type: object
          status:
            description: What the recommender last concluded.
            properties:
              conditions:
                description: Whether the autoscaler works, and what stands in its way.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that the condition was set for.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: The cause, as one word for programs.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              currentEstimators:
                description: What each estimator says.
                items:
                  properties:
                    lastUpdateTime:
                      description: When its values last changed.
                      format: date-time
                      type: string
                    recommendation:
                      description: Its values, as targets.
                      properties:
                        containerRecommendations:
                          description: One entry for each container that is sized, in order of name.
                          items:
                            properties:
                              containerName:
                                description: The container that this entry is for.
                                type: string
                              lowerBound:
                                additionalProperties:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: >-
                                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                description: A pod that requests less than this is replaced.
                                type: object
                              target:
                                additionalProperties:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: >-
                                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                description: The requests that a new pod gets.
                                type: object
                              uncappedTarget:
                                additionalProperties:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: >-
                                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                description: What the target would be without minAllowed and maxAllowed.
                                type: object
                              upperBound:
                                additionalProperties:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: >-
                                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                description: A pod that requests more than this is replaced.
                                type: object
                            required:
                            - target
                            type: object
                          type: array
                      type: object
                    type:
                      description: The estimator.
                      type: string
                  type: object
                type: array
              recommendation:
                description: The resources that the pods should request.
                properties:
                  containerRecommendations:
                    description: One entry for each container that is sized, in order of name.
                    items:
                      properties:
                        containerName:
                          description: The container that this entry is for.
                          type: string
                        lowerBound:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: >-
                              ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: A pod that requests less than this is replaced.
                          type: object
                        target:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: >-
                              ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: The requests that a new pod gets.
                          type: object
                        uncappedTarget:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: >-
                              ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: What the target would be without minAllowed and maxAllowed.
                          type: object
                        upperBound:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: >-
                              ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: A pod that requests more than this is replaced.
                          type: object
                      required:
                      - target
                      type: object
                    type: array
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
