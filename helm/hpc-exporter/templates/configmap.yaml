apiVersion: v1
kind: ConfigMap
{{ include "hpc-exporter.metadata" (dict "root" .) }}
data:
  config.yml: {{ toYaml .Values.config | toJson }}
  {{- with .Values.prometheusRule.thresholds }}
  rules.yml: {{ dict "thresholds" . | toJson | toJson }}
  {{- end }}
  {{- with .Values.slurm.conf }}
  slurm.conf: {{ toJson . }}
  {{- end }}
