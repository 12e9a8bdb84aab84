{{- if .Values.prometheusRule.enabled -}}
{{- $paths := list -}}
{{- $unwanted := include "hpc-exporter.unwantedFiles" . | fromJsonArray -}}
{{- range $path, $_ := .Files.Glob "files/rules/*.yml" -}}
  {{- if not (has $path $unwanted) }}{{ $paths = append $paths $path }}{{ end -}}
{{- end -}}
{{- range .Values.prometheusRule.optional -}}
  {{- $path := printf "files/optional-rules/%s.yml" . -}}
  {{- if not ($.Files.Get $path) }}{{ fail (printf "prometheusRule.optional: there is no prometheus/optional/%s.yml" .) }}{{ end -}}
  {{- $paths = append $paths $path -}}
{{- end -}}
{{- $slots := include "hpc-exporter.slots" (dict "root" .) | fromJson -}}
{{- $partitionSlots := dict -}}
{{- range $name, $_ := .Values.prometheusRule.partitions -}}
  {{- $_ := set $partitionSlots $name (include "hpc-exporter.slots" (dict "root" $ "partition" $name) | fromJson) -}}
{{- end -}}
{{- $groups := list -}}
{{- range $paths -}}
  {{- $groups = append $groups (include "hpc-exporter.ruleGroup" (dict "root" $ "slots" $slots "partitionSlots" $partitionSlots "path" .) | fromJson) -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "hpc-exporter.metadata" (dict "root" . "labels" .Values.prometheusRule.labels) }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
