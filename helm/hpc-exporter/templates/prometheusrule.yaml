{{- if .Values.prometheusRule.enabled -}}
{{- $groups := list -}}
{{- range $path, $_ := .Files.Glob "files/rules/*.yml" -}}
  {{- $groups = concat $groups ($.Files.Get $path | fromYaml).groups -}}
{{- end -}}
{{- range .Values.prometheusRule.optional -}}
  {{- $text := $.Files.Get (printf "files/optional-rules/%s.yml" .) -}}
  {{- if not $text }}{{ fail (printf "prometheusRule.optional: there is no prometheus/optional/%s.yml" .) }}{{ end -}}
  {{- $groups = concat $groups (fromYaml $text).groups -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "hpc-exporter.metadata" (dict "root" . "labels" .Values.prometheusRule.labels) }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
