# The Deployment "reports" grows as soon as it needs to, and shrinks at most once a day.
apiVersion: autoscaling.crane.io/v1alpha1
kind: EffectiveVerticalPodAutoscaler
metadata:
  name: reports
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: reports}
  updatePolicy:
    updateMode: Recreate
  resourceEstimators:
    - type: Percentile
      config:
        cpu-request-percentile: "0.95"
  resourcePolicy:
    containerPolicies:
      - containerName: "*"
        maxAllowed: {cpu: 4, memory: 8Gi}
        scaleDownPolicy:
          stabilizationWindowSeconds: 86400
          metricThresholds:
            cpu: {utilization: 50}
            memory: {utilization: 60}
