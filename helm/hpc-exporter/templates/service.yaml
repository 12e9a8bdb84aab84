apiVersion: v1
kind: Service
{{ include "hpc-exporter.metadata" (dict "root" . "annotations" .Values.service.annotations) }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "hpc-exporter.selector" . | nindent 4 }}
  ports:
    - { name: metrics, port: {{ .Values.service.port }}, targetPort: metrics }
