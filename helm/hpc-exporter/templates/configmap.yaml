apiVersion: v1
kind: ConfigMap
{{ include "hpc-exporter.metadata" (dict "root" .) }}
data:
  config.yml: {{ toYaml .Values.config | toJson }}
  {{- with include "hpc-exporter.rulesConfig" . }}
  rules.yml: {{ toJson . }}
  {{- end }}
  {{- with .Values.slurm.conf }}
  slurm.conf: {{ toJson . }}
  {{- end }}
