{{/* The exporter's volumes, as a YAML list of name, path and source.
Folders, not single files: only so does the kubelet renew certificates and tokens in them. */}}
{{- define "hpc-exporter.mounts" -}}
{{- $name := include "hpc-exporter.fullname" . -}}
{{- $slurm := .Values.slurm -}}
{{- $web := .Values.web }}
- name: config
  path: /etc/hpc-exporter/config
  source: { configMap: { name: {{ quote $name }} } }
{{- if or $slurm.conf $slurm.confConfigMap }}
- name: slurm-conf
  path: /etc/slurm
  source: { configMap: { name: {{ $slurm.confConfigMap | default $name | quote }} } }
{{- end }}
{{- with $slurm.passwdConfigMap }}
- name: passwd
  path: /etc/passwd
  subPath: passwd
  source: { configMap: { name: {{ quote . }} } }
{{- end }}
{{- if eq $slurm.mode "munge" }}
- name: munge-socket
  path: /run/munge
  {{- if $slurm.munge.hostFolder }}
  source: { hostPath: { path: {{ quote $slurm.munge.hostFolder }}, type: Directory } }
  {{- else }}
  source: { emptyDir: { medium: Memory, sizeLimit: 1Mi } }
  {{- end }}
{{- end }}
{{- if include "hpc-exporter.keepsState" . }}
- name: state
  path: /var/lib/hpc-exporter
  writable: true
  {{- if .Values.stateClaim }}
  source: { persistentVolumeClaim: { claimName: {{ quote .Values.stateClaim }} } }
  {{- else }}
  source: { emptyDir: {} }
  {{- end }}
{{- end }}
{{- range list
  (list "token" $slurm.tokenSecret "token")
  (list "slurm-ca" $slurm.caSecret "ca.crt")
  (list "workqueue" .Values.workqueue.passwordSecret "password")
  (list "tls" $web.tlsSecret "tls.crt" "tls.key")
  (list "client-ca" $web.clientCASecret "ca.crt")
  (list "web" (and (include "hpc-exporter.isSecured" .) ($web.configSecret | default (print $name "-web"))) "web.yml")
}}
{{- if index . 1 }}
- name: {{ first . }}
  path: /etc/hpc-exporter/{{ first . }}
  source:
    secret:
      secretName: {{ index . 1 | quote }}
      defaultMode: 0440
      items:
        {{- range slice . 2 }}
        - { key: {{ . }}, path: {{ . }} }
        {{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Not empty if the chart gives the exporter a state folder. `config` may name another. */}}
{{- define "hpc-exporter.keepsState" -}}
{{- $readsSlurm := or (ne .Values.slurm.mode "none") .Values.config.clusters -}}
{{- if or .Values.stateClaim (and $readsSlurm (not .Values.config.state)) }}yes{{ end -}}
{{- end -}}

{{/* The exporter's arguments, as a YAML list. */}}
{{- define "hpc-exporter.arguments" -}}
{{- $slurm := .Values.slurm -}}
{{- $workqueue := .Values.workqueue -}}
- --config.file=/etc/hpc-exporter/config/config.yml
- --web.listen-address=:9341
{{- /* The only accounts in a pod's network are its sidecars', such as a service mesh's proxy. */}}
{{- if not (or (hasKey .Values.config "web.allow-user") (hasKey (.Values.config.web | default dict) "allow-user")) }}
- --web.allow-user=*
{{- end }}
{{- if include "hpc-exporter.isSecured" . }}
- --web.config.file=/etc/hpc-exporter/web/web.yml
{{- end }}
{{- if include "hpc-exporter.rulesConfig" . }}
- --rules.config=/etc/hpc-exporter/config/rules.yml
{{- end }}
{{- if include "hpc-exporter.keepsState" . }}
- --state.directory=/var/lib/hpc-exporter
{{- end }}
{{- if .Values.demo }}
- --demo
{{- else if eq $slurm.mode "none" }}
- --no-slurm
{{- end }}
{{- if or $slurm.conf $slurm.confConfigMap }}
- --slurm.conf=/etc/slurm/slurm.conf
{{- end }}
{{- with $slurm.restUrl }}
- {{ print "--slurm.rest-url=" . | replace "$" "$$" | quote }}
{{- end }}
{{- if $slurm.tokenSecret }}
- --slurm.token-file=/etc/hpc-exporter/token/token
{{- end }}
{{- if $slurm.caSecret }}
- --slurm.ca-file=/etc/hpc-exporter/slurm-ca/ca.crt
{{- end }}
{{- range $flag, $addresses := dict "catalog" $workqueue.catalogs "manager" $workqueue.managers "probe-manager" $workqueue.probeManagers }}
{{- range $addresses }}
- {{ printf "--workqueue.%s=%s" $flag . | quote }}
{{- end }}
{{- end }}
{{- if $workqueue.passwordSecret }}
- --workqueue.password-file=/etc/hpc-exporter/workqueue/password
{{- end }}
{{- end -}}

{{/* Takes root and path. A kubelet has no client certificate, and the chart cannot see whether
web.configSecret asks for one. */}}
{{- define "hpc-exporter.probe" -}}
{{- $web := .root.Values.web -}}
{{- if or $web.clientCASecret $web.configSecret -}}
tcpSocket: { port: metrics }
{{- else -}}
httpGet: { port: metrics, path: {{ .path }}, scheme: {{ if $web.tlsSecret }}HTTPS{{ else }}HTTP{{ end }} }
{{- end }}
timeoutSeconds: 5
{{- end -}}
