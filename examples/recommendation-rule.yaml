# Once a day, reports how many replicas, which requests and which HPA would suit the Deployments and
# StatefulSets in the namespace `default`. It changes none of them. The recommender needs
# --prometheus-address.
#
#   kubectl apply -f examples/recommendation-rule.yaml
#   kubectl get recommendations
apiVersion: analysis.crane.io/v1alpha1
kind: RecommendationRule
metadata:
  name: daily
spec:
  runInterval: 24h
  namespaceSelector:
    matchNames: [default]
  resourceSelectors:
    - apiVersion: apps/v1
      kind: Deployment
    - apiVersion: apps/v1
      kind: StatefulSet
      labelSelector:
        matchExpressions:
          - {key: tier, operator: NotIn, values: [database]}
  recommenders:
    - name: Replicas
      config:
        cpu-target-utilization: "0.6"
        mem-target-utilization: "0.8"
        default-min-replicas: "2"
    - name: Resource
    - name: HPA
