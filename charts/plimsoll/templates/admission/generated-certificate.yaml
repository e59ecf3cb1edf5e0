{{- define "plimsoll.certificateRules" -}}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ include "plimsoll.name" . }}-tls]
  verbs: [get, patch]
{{- end }}

{{- if and .Values.admission.enabled (eq .Values.admission.certificate.source "generated") }}
{{- $it := dict "root" . "id" "admission" "suffix" "tls" }}
{{- /* Admission fills it, so no key is in the release and each rendering is the same. */}}
apiVersion: v1
kind: Secret
{{ include "plimsoll.metadata" $it }}
type: Opaque
{{ include "plimsoll.grant" (set $it "rules" (include "plimsoll.certificateRules" $it)) }}
{{- end }}
