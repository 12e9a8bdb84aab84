{{/* Takes root, and the labels of the target. */}}
{{- define "hpc-exporter.endpoint" -}}
{{- $monitor := .root.Values.serviceMonitor -}}
{{- $tls := deepCopy $monitor.tlsConfig -}}
{{- if and (not $tls) .root.Values.web.tlsSecret -}}
  {{- $_ := set $tls "ca" (dict "secret" (dict "name" .root.Values.web.tlsSecret "key" "ca.crt")) -}}
  {{- $_ := set $tls "serverName" (printf "%s.%s.svc" (include "hpc-exporter.fullname" .root) .root.Release.Namespace) -}}
{{- end -}}
{{- with $monitor.clientCertSecret -}}
  {{- $_ := set $tls "cert" (dict "secret" (dict "name" . "key" "tls.crt")) -}}
  {{- $_ := set $tls "keySecret" (dict "name" . "key" "tls.key") -}}
{{- end -}}
port: metrics
interval: {{ $monitor.interval }}
scrapeTimeout: {{ $monitor.scrapeTimeout }}
{{- with $tls }}
scheme: https
tlsConfig: {{ toJson . }}
{{- end }}
{{- with $monitor.basicAuthSecret }}
basicAuth:
  username: { name: {{ quote . }}, key: username }
  password: { name: {{ quote . }}, key: password }
{{- end }}
relabelings:
  {{- /* The rules and dashboards select on this job. */}}
  {{- range $label, $value := merge (dict "job" .root.Values.scrapeJob) .labels }}
  {{- if $value }}
  - { action: replace, targetLabel: {{ $label }}, replacement: {{ replace "$" "$$" $value | toJson }} }
  {{- end }}
  {{- end }}
  {{- with $monitor.relabelings }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with $monitor.metricRelabelings }}
metricRelabelings: {{ toJson . }}
{{- end }}
{{- end -}}

{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "hpc-exporter.metadata" (dict "root" . "labels" .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "hpc-exporter.selector" . | nindent 6 }}
  endpoints:
    - path: /metrics
      {{- include "hpc-exporter.endpoint" (dict "root" . "labels" (dict "cluster" .Values.serviceMonitor.cluster)) | nindent 6 }}
    {{- range include "hpc-exporter.probeTargets" . | fromJsonArray }}
    - path: /probe
      params: {{ dict .kind (list .name) | toJson }}
      {{- $labels := dict "instance" .name "cluster" (ternary .name "" (eq .kind "cluster")) }}
      {{- include "hpc-exporter.endpoint" (dict "root" $ "labels" $labels) | nindent 6 }}
    {{- end }}
{{- end }}
