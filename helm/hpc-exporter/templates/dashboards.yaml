{{- if .Values.dashboards.enabled -}}
{{- $unwanted := include "hpc-exporter.unwantedFiles" . | fromJsonArray -}}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
{{- if has $path $unwanted }}{{ continue }}{{ end }}
{{- $name := base $path | trimSuffix ".json" }}
{{- $text := $.Files.Get $path }}
{{- $generated := $.Files.Get "files/tuning.json" | fromJson }}
{{- if ne $.Values.scrapeJob $generated.scrapeJob }}
  {{- $board := fromJson $text }}
  {{- $constant := $generated.jobVariable | toJson | replace "@scrape_job@" $.Values.scrapeJob | fromJson }}
  {{- $variables := list }}
  {{- range $board.templating.list }}
    {{- $variables = append $variables (ternary $constant . (eq .name $constant.name)) }}
  {{- end }}
  {{- $_ := set $board.templating "list" $variables }}
  {{- $text = toJson $board }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
{{ include "hpc-exporter.metadata" (merge (dict "root" $ "suffix" (print "-dashboard-" $name)) (pick $.Values.dashboards "labels" "annotations")) }}
data:
  {{- /* Grafana's sidecar puts every dashboard in one folder, by this key. */}}
  hpc-exporter-{{ $name }}.json: {{ toJson $text }}
{{- end }}
{{- end }}
