{{- if and .Values.admission.enabled (eq .Values.admission.certificate.source "cert-manager") }}
{{- $name := include "plimsoll.name" (dict "root" . "id" "admission") }}
{{- $certificate := .Values.admission.certificate }}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "plimsoll.metadata" (dict "root" . "id" "admission") }}
spec:
  secretName: {{ $name }}-issued
  duration: {{ $certificate.lifetime }}
  dnsNames:
    - {{ $name }}.{{ .Release.Namespace }}.svc
  usages: [digital signature, server auth]
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  issuerRef:
    {{- $certificate.issuerRef | default (dict "kind" "Issuer" "name" (print $name "-ca")) | toYaml | nindent 4 }}
{{- if not $certificate.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "plimsoll.metadata" (dict "root" . "id" "admission" "suffix" "self-signed") }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "plimsoll.metadata" (dict "root" . "id" "admission" "suffix" "ca") }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca
  duration: 87600h
  {{- /* With the same key, a renewed CA vouches for the certificates of the one before. */}}
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Never
  issuerRef:
    kind: Issuer
    name: {{ $name }}-self-signed
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "plimsoll.metadata" (dict "root" . "id" "admission" "suffix" "ca") }}
spec:
  ca:
    secretName: {{ $name }}-ca
{{- end }}
{{- end }}
