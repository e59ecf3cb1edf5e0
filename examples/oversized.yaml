# A workload that reserves far more than it uses, and the autoscaler that lowers its requests.
# hack/demo.sh deploys it. On another cluster, use any busybox image and drop imagePullPolicy.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: oversized
spec:
  replicas: 2 # By default the updater does not evict a workload's only pod.
  selector:
    matchLabels:
      app: oversized
  template:
    metadata:
      labels:
        app: oversized
      annotations:
        # What the demo's simulated node reports as usage. A real node measures it.
        simulated-node/cpu: 2m
        simulated-node/memory: 1Mi
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: local/busybox:1
          imagePullPolicy: Never
          command: [sh, -c, "while true; do sleep 1; done"]
          resources:
            requests:
              cpu: 300m
              memory: 256Mi
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  name: oversized
spec:
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: oversized
  updatePolicy:
    updateMode: Recreate
