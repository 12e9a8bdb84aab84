{{- if .Values.prometheusRule.enabled -}}
{{- $paths := list -}}
{{- range $path, $_ := .Files.Glob "files/rules/*.yml" }}{{ $paths = append $paths $path }}{{ end -}}
{{- range .Values.prometheusRule.optional -}}
  {{- $path := printf "files/optional-rules/%s.yml" . -}}
  {{- if not ($.Files.Get $path) }}{{ fail (printf "prometheusRule.optional: there is no prometheus/optional/%s.yml" .) }}{{ end -}}
  {{- $paths = append $paths $path -}}
{{- end -}}
{{- $slots := include "hpc-exporter.slots" . | fromJson -}}
{{- $groups := list -}}
{{- range $paths -}}
  {{- $groups = append $groups (include "hpc-exporter.ruleGroup" (dict "root" $ "slots" $slots "path" .) | fromJson) -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "hpc-exporter.metadata" (dict "root" . "labels" .Values.prometheusRule.labels) }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
