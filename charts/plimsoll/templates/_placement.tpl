{{/*
Replicas prefer different nodes and zones. Nodes are spread by anti-affinity, because the scheduler
drops all of a pod's soft spread constraints for a node that has no zone.
*/}}
{{- define "plimsoll.placement" -}}
{{- $own := dict "matchLabels" (include "plimsoll.selectorLabels" . | fromYaml) -}}
{{- $affinity := deepCopy (.values.affinity | default dict) -}}
{{- if not (hasKey $affinity "podAntiAffinity") -}}
  {{- $term := dict "weight" 100 "podAffinityTerm" (dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $own) -}}
  {{- $_ := set $affinity "podAntiAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" (list $term)) -}}
{{- end -}}
{{- $byZone := dict "maxSkew" 1 "topologyKey" "topology.kubernetes.io/zone" "whenUnsatisfiable" "ScheduleAnyway" -}}
affinity:
  {{- toYaml $affinity | nindent 2 }}
topologySpreadConstraints:
  {{- range .values.topologySpreadConstraints | default (list $byZone) }}
  - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $own) | toYaml | indent 4 | trim }}
  {{- end }}
nodeSelector:
  {{- merge dict (.values.nodeSelector | default dict) (dict "kubernetes.io/os" "linux") | toYaml | nindent 2 }}
{{- with .values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- end }}
