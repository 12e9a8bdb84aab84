{{- include "hpc-exporter.validate" . -}}
{{- $mounts := include "hpc-exporter.mounts" . | fromYamlArray -}}
{{- $configuration := list .Values.config .Values.slurm.conf .Values.web .Values.prometheusRule.thresholds | toJson -}}
apiVersion: apps/v1
kind: Deployment
{{ include "hpc-exporter.metadata" (dict "root" .) }}
spec:
  replicas: {{ .Values.replicaCount }}
  {{- if .Values.stateClaim }}
  # The state is locked against a second exporter, so the old pod is stopped first, and the new
  # exporter waits for the lock. Kubernetes would refuse an upgrade to the type Recreate.
  strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } }
  {{- end }}
  selector:
    matchLabels:
      {{- include "hpc-exporter.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "hpc-exporter.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (sha256sum $configuration)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      # A Service named hpc-exporter would otherwise add HPC_EXPORTER_* variables.
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "affinity" "tolerations" "hostAliases" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: exporter
          {{- include "hpc-exporter.container" . | nindent 10 }}
          args:
            {{- include "hpc-exporter.arguments" . | nindent 12 }}
          ports:
            - { name: metrics, containerPort: 9341 }
          startupProbe:
            {{- include "hpc-exporter.probe" (dict "root" . "path" "/-/ready") | nindent 12 }}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            {{- include "hpc-exporter.probe" (dict "root" . "path" "/-/ready") | nindent 12 }}
          livenessProbe:
            {{- include "hpc-exporter.probe" (dict "root" . "path" "/-/healthy") | nindent 12 }}
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            {{- range $mounts }}
            - {{ merge (dict "mountPath" .path "readOnly" (not .writable)) (pick . "name" "subPath") | toJson }}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- if .Values.slurm.munge.keySecret }}
        - name: munged
          {{- include "hpc-exporter.container" . | nindent 10 }}
          command: [munged]
          args:
            - --foreground
            # The kubelet, not munged, owns the key and the socket's folder.
            - --force
            - --key-file=/etc/munge/munge.key
            - --socket=/run/munge/munge.socket.2
            - --pid-file=/run/munge/munged.pid
            - --seed-file=/run/munge/munged.seed
          resources:
            {{- toYaml .Values.mungeResources | nindent 12 }}
          volumeMounts:
            - { name: munge-socket, mountPath: /run/munge }
            - { name: munge-key, mountPath: /etc/munge, readOnly: true }
        {{- end }}
      volumes:
        {{- range $mounts }}
        - {{ merge (pick . "name") .source | toJson }}
        {{- end }}
        {{- with .Values.slurm.munge.keySecret }}
        - name: munge-key
          secret:
            secretName: {{ quote . }}
            defaultMode: 0440
            items: [{ key: munge.key, path: munge.key }]
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
