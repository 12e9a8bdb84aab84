{{- if and (include "hpc-exporter.isSecured" .) (not .Values.web.configSecret) -}}
apiVersion: v1
kind: Secret
{{ include "hpc-exporter.metadata" (dict "root" . "suffix" "-web") }}
data:
  web.yml: {{ include "hpc-exporter.webConfig" . | b64enc }}
{{- end }}
