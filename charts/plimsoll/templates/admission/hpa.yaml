{{- if and .Values.admission.enabled .Values.admission.autoscaling.enabled }}
{{- $it := dict "root" . "id" "admission" }}
{{- $autoscaling := .Values.admission.autoscaling }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "plimsoll.metadata" $it }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "plimsoll.name" $it }}
  minReplicas: {{ int $autoscaling.minReplicas }}
  maxReplicas: {{ int $autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: {{ int $autoscaling.targetCPUUtilizationPercentage }}
{{- end }}
