# Replicas of the Deployment "shop" follow CPU, and its memory is sized.
# The CPU request changes only while the replicas are at one of their bounds.
apiVersion: autoscaling.k8s.io/v1alpha1
kind: MultidimPodAutoscaler
metadata:
  name: shop
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}
  policy:
    updateMode: Auto
  goals:
    metrics:
      - type: Resource
        resource:
          name: cpu
          target: {type: Utilization, averageUtilization: 60}
  constraints:
    global:
      minReplicas: 3
      maxReplicas: 8
    container:
      - name: "*"
        requests:
          maxAllowed: {cpu: 2, memory: 4Gi}
