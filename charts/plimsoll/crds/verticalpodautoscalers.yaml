# Generated from the types in crates/api. To regenerate:
#   PLIMSOLL_UPDATE_CRDS=1 cargo test -p plimsoll-api --test crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes/kubernetes/pull/63797
  name: verticalpodautoscalers.autoscaling.k8s.io
spec:
  group: autoscaling.k8s.io
  names:
    kind: VerticalPodAutoscaler
    plural: verticalpodautoscalers
    shortNames:
    - vpa
    singular: verticalpodautoscaler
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
    - jsonPath: .status.conditions[?(@.type=='RecommendationProvided')].status
      name: Provided
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.updatePolicy.minReplicas
      name: MinReplicas
      priority: 1
      type: integer
    - jsonPath: .spec.updatePolicy.evictAfterOOMSeconds
      name: OOMSeconds
      priority: 1
      type: integer
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          Sets the CPU and memory of a workload's pods from what they have been seen to
          use.
        properties:
          spec:
            description: Which pods to size, within what bounds, and when to apply the result.
            properties:
              recommenders:
                description: The recommender to use, if not the one named "default". One entry at most.
                items:
                  properties:
                    name:
                      description: The value of that recommender's --recommender-name flag.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              resourcePolicy:
                description: Bounds and switches for single containers.
                properties:
                  containerPolicies:
                    description: >-
                      A container takes the entry with its name, or else the entry for "*". Entries
                      are never merged.
                    items:
                      properties:
                        containerName:
                          description: A container's name, or "*" for those that have no entry of their own.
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
                        memoryAggregationIntervalCount:
                          description: >-
                            For how many such windows the history of a removed container is kept. Needs the
                            PerVPAConfig feature gate.
                          format: int64
                          minimum: 1
                          type: integer
                        memoryAggregationIntervalSeconds:
                          description: >-
                            The length of the windows whose memory peaks are learned from. Needs the
                            PerVPAConfig feature gate.
                          format: int32
                          minimum: 1
                          type: integer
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
                        mode:
                          description: Off leaves the container alone. The default is Auto.
                          enum:
                          - Auto
                          - "Off"
                          type: string
                        oomBumpUpRatio:
                          anyOf:
                          - type: integer
                          - type: string
                          description: >-
                            After an OOM kill, assume that the container needed this many times what it
                            had. Needs the PerVPAConfig feature gate.
                          pattern: >-
                            ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        oomMinBumpUp:
                          anyOf:
                          - type: integer
                          - type: string
                          description: >-
                            After an OOM kill, assume that the container needed at least this much more.
                            Needs the PerVPAConfig feature gate.
                          pattern: >-
                            ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        startupBoost:
                          description: >-
                            Replaces the spec's startupBoost for this container. Needs the CPUStartupBoost
                            feature gate.
                          properties:
                            cpu:
                              description: Extra CPU until the pod is ready.
                              properties:
                                durationSeconds:
                                  description: How long the boost lasts once the pod is ready.
                                  format: int32
                                  type: integer
                                factor:
                                  description: What to multiply the request by.
                                  format: int32
                                  type: integer
                                quantity:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: What to add to the request.
                                  pattern: >-
                                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                  x-kubernetes-int-or-string: true
                                type:
                                  description: Whether the request is multiplied or added to.
                                  enum:
                                  - Factor
                                  - Quantity
                                  type: string
                              required:
                              - type
                              type: object
                              x-kubernetes-validations:
                              - message: type Factor needs a factor, and no other type may have one
                                rule: (self.type == 'Factor') == has(self.factor)
                              - message: type Quantity needs a quantity, and no other type may have one
                                rule: (self.type == 'Quantity') == has(self.quantity)
                          type: object
                      type: object
                    type: array
                type: object
              startupBoost:
                description: Extra resources while a pod starts. Needs the CPUStartupBoost feature gate.
                properties:
                  cpu:
                    description: Extra CPU until the pod is ready.
                    properties:
                      durationSeconds:
                        description: How long the boost lasts once the pod is ready.
                        format: int32
                        type: integer
                      factor:
                        description: What to multiply the request by.
                        format: int32
                        type: integer
                      quantity:
                        anyOf:
                        - type: integer
                        - type: string
                        description: What to add to the request.
                        pattern: >-
                          ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                      type:
                        description: Whether the request is multiplied or added to.
                        enum:
                        - Factor
                        - Quantity
                        type: string
                    required:
                    - type
                    type: object
                    x-kubernetes-validations:
                    - message: type Factor needs a factor, and no other type may have one
                      rule: (self.type == 'Factor') == has(self.factor)
                    - message: type Quantity needs a quantity, and no other type may have one
                      rule: (self.type == 'Quantity') == has(self.quantity)
                type: object
              targetRef:
                description: "The workload whose pods are sized. It has to be their top-most owner: a Deployment, say, and not its ReplicaSet."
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
                description: When recommendations reach pods. Without it the mode is Recreate.
                properties:
                  evictAfterOOMSeconds:
                    description: >-
                      An OOM kill within this many seconds of a container's start is acted on even if
                      the pod is in range. Needs the PerVPAConfig feature gate.
                    format: int32
                    minimum: 1
                    type: integer
                  evictionRequirements:
                    description: A pod is evicted only if one of its containers meets all of these.
                    items:
                      properties:
                        changeRequirement:
                          description: Where the target has to lie, seen from the present request.
                          enum:
                          - TargetHigherThanRequests
                          - TargetLowerThanRequests
                          type: string
                        resources:
                          description: The requirement is met if it holds for any one of these.
                          items:
                            type: string
                          type: array
                      required:
                      - changeRequirement
                      - resources
                      type: object
                    type: array
                  minReplicas:
                    description: >-
                      No pod is evicted while its controller has fewer live pods than this. Overrides
                      the updater's --min-replicas.
                    format: int32
                    type: integer
                  updateMode:
                    description: >-
                      Off only recommends. Initial sizes new pods. Recreate also evicts pods that are
                      out of range; Auto is its deprecated name. InPlaceOrRecreate and InPlace ask for
                      running pods to be resized.
                    enum:
                    - "Off"
                    - Initial
                    - Recreate
                    - InPlaceOrRecreate
                    - InPlace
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
                description: Whether there is a recommendation, and what stands in its way.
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
              observedGeneration:
                description: The generation of the spec that this status answers.
                format: int64
                minimum: 0
                type: integer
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
  - name: v1beta2
    schema:
      openAPIV3Schema:
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: false
    storage: false
