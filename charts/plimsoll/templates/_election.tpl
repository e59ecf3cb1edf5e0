{{/* On even with one replica, since two run at once during a rollout. */}}
{{- define "plimsoll.electionArgs" -}}
- --leader-elect
- --leader-elect-resource-name={{ include "plimsoll.name" . }}
- --leader-elect-resource-namespace={{ .root.Release.Namespace }}
{{- end }}

{{- define "plimsoll.electionGrant" -}}
{{ include "plimsoll.grant" (dict "root" .root "id" .id "rules" (include "plimsoll.leaseRules" (include "plimsoll.name" .))) }}
{{- end }}
