{{- if .Values.dashboards.enabled -}}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
{{- $name := base $path | trimSuffix ".json" }}
---
apiVersion: v1
kind: ConfigMap
{{ include "hpc-exporter.metadata" (merge (dict "root" $ "suffix" (print "-dashboard-" $name)) (pick $.Values.dashboards "labels" "annotations")) }}
data:
  {{- /* Grafana's sidecar puts every dashboard in one folder, by this key. */}}
  hpc-exporter-{{ $name }}.json: {{ $.Files.Get $path | toJson }}
{{- end }}
{{- end }}
