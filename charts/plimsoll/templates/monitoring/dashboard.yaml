{{- if .Values.grafanaDashboard.enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "plimsoll.metadata" (dict "root" . "id" "dashboard" "labels" .Values.grafanaDashboard.labels) }}
data:
  plimsoll.json: |
    {{- .Files.Get "dashboards/plimsoll.json" | trim | nindent 4 }}
{{- end }}
