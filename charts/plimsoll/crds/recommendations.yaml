# Generated from the types in crates/api. To regenerate:
#   PLIMSOLL_UPDATE_CRDS=1 cargo test -p plimsoll-api --test crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: recommendations.analysis.crane.io
spec:
  group: analysis.crane.io
  names:
    kind: Recommendation
    plural: recommendations
    shortNames:
    - recommend
    singular: recommendation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .spec.targetRef.kind
      name: TargetKind
      type: string
    - jsonPath: .spec.targetRef.namespace
      name: TargetNamespace
      type: string
    - jsonPath: .spec.targetRef.name
      name: TargetName
      type: string
    - jsonPath: .spec.completionStrategy.completionStrategyType
      name: Strategy
      type: string
    - jsonPath: .spec.completionStrategy.periodSeconds
      name: PeriodSeconds
      type: string
    - jsonPath: .spec.adoptionType
      name: AdoptionType
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One recommender's advice for one workload, with a patch to apply it and one to
          undo it.
        properties:
          spec:
            description: What the recommendation is about, and where else it goes.
            properties:
              adoptionType:
                default: StatusAndAnnotation
                description: >-
                  Status keeps the advice here. StatusAndAnnotation and Auto also copy it to an
                  annotation on the workload. None of them applies it.
                enum:
                - Status
                - StatusAndAnnotation
                - Auto
                type: string
              completionStrategy:
                description: "Not used: the rule's runInterval decides when it is refreshed."
                properties:
                  completionStrategyType:
                    default: Once
                    description: Not used.
                    enum:
                    - Once
                    - Periodical
                    type: string
                  periodSeconds:
                    description: Not used.
                    format: int64
                    type: integer
                type: object
              targetRef:
                description: The workload, in the Recommendation's own namespace.
                properties:
                  apiVersion:
                    description: The object's group and version.
                    type: string
                  fieldPath:
                    description: Not used.
                    type: string
                  kind:
                    description: The object's kind.
                    type: string
                  name:
                    description: The object's name.
                    type: string
                  namespace:
                    description: The object's namespace.
                    type: string
                  resourceVersion:
                    description: Not used.
                    type: string
                  uid:
                    description: Not used.
                    type: string
                type: object
              type:
                description: The recommender's name.
                type: string
            required:
            - targetRef
            - type
            type: object
          status:
            description: The advice of the last run that succeeded, and how the last run went.
            properties:
              action:
                description: "What to do with recommendedInfo: Patch, Create or None."
                type: string
              conditions:
                description: Ready says whether the last run and its adoption succeeded.
                items:
                  properties:
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: Not used.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: Why, in one word.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What the condition is about.
                      maxLength: 316
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              currentInfo:
                description: "As JSON: the patch that undoes it."
                type: string
              description:
                description: How the advice came about.
                type: string
              lastUpdateTime:
                description: When the advice was worked out.
                format: date-time
                type: string
              recommendedInfo:
                description: "As JSON: the strategic merge patch that applies the advice, or the object to create."
                type: string
              recommendedValue:
                description: The advice, as YAML.
                type: string
              targetRef:
                description: The object to patch or create.
                properties:
                  apiVersion:
                    description: The object's group and version.
                    type: string
                  fieldPath:
                    description: Not used.
                    type: string
                  kind:
                    description: The object's kind.
                    type: string
                  name:
                    description: The object's name.
                    type: string
                  namespace:
                    description: The object's namespace.
                    type: string
                  resourceVersion:
                    description: Not used.
                    type: string
                  uid:
                    description: Not used.
                    type: string
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
