{{- define "plimsoll.updaterRules" -}}
{{ include "plimsoll.ownerRules" . }}
{{ include "plimsoll.surroundingsRules" . }}
{{ include "plimsoll.statusRules" . }}
- apiGroups: [""]
  resources: [pods, pods/resize]
  verbs: [patch]
- apiGroups: [metrics.k8s.io]
  resources: [pods]
  verbs: [list]
- apiGroups: [""]
  resources: [events, pods/eviction]
  verbs: [create]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list, watch]
- apiGroups: ["*"]
  resources: ["*/scale"]
  verbs: [patch]
{{- if .Values.updater.surgeRollouts }}
- apiGroups: [apps]
  resources: [deployments]
  verbs: [patch]
{{- end }}
{{- if .Values.updater.deletePods }}
- apiGroups: [""]
  resources: [pods]
  verbs: [delete]
{{- end }}
{{- end }}

{{- define "plimsoll.updaterStatusRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ quote .Values.statusLease.name }}]
  verbs: [get]
{{- end }}

{{- define "plimsoll.updaterArgs" -}}
{{ include "plimsoll.electionArgs" . }}
- --admission-controller-status-lease-name={{ .root.Values.statusLease.name }}
- --admission-controller-status-lease-namespace={{ include "plimsoll.statusLeaseNamespace" .root }}
{{- with include "plimsoll.ignoredNamespaces" .root | fromJsonArray }}
- --ignored-vpa-object-namespaces={{ join "," . }}
{{- end }}
{{- end }}

{{- if .Values.updater.enabled }}
{{- $it := dict "root" . "id" "updater" "values" .Values.updater "metricsPort" 8943 }}
{{ include "plimsoll.workload" (set $it "args" (include "plimsoll.updaterArgs" $it)) }}
{{ include "plimsoll.grant" (dict "root" . "id" "updater" "clusterWide" true "rules" (include "plimsoll.updaterRules" .)) }}
{{ include "plimsoll.grant" (dict "root" . "id" "updater" "suffix" "status"
  "namespace" (include "plimsoll.statusLeaseNamespace" .) "rules" (include "plimsoll.updaterStatusRules" .)) }}
{{ include "plimsoll.electionGrant" $it }}
{{- end }}
