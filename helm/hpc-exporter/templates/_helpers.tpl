{{- define "hpc-exporter.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-hpc-exporter" .Release.Name) (contains "hpc-exporter" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "hpc-exporter.selector" -}}
app.kubernetes.io/name: hpc-exporter
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "hpc-exporter.labels" -}}
{{ include "hpc-exporter.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Takes root, and optionally suffix, labels and annotations. */}}
{{- define "hpc-exporter.metadata" -}}
metadata:
  name: {{ print (include "hpc-exporter.fullname" .root) (.suffix | default "") | quote }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    {{- merge (include "hpc-exporter.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{/* What every container has. */}}
{{- define "hpc-exporter.container" -}}
{{- $image := .Values.image -}}
{{- $repository := required "set image.repository to where you pushed the image" $image.repository -}}
{{- $version := ternary (print "@" $image.digest) (print ":" ($image.tag | default .Chart.AppVersion)) (not (empty $image.digest)) -}}
image: {{ print $repository $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext:
  {{- toYaml .Values.securityContext | nindent 2 }}
{{- end -}}

{{/* Not empty if /metrics has a source. */}}
{{- define "hpc-exporter.servesMetrics" -}}
{{- $values := .Values -}}
{{- $more := pick ($values.config.workqueue | default dict) "catalog" "manager" "file" "targets" -}}
{{- if or $values.demo (ne $values.slurm.mode "none") $values.workqueue.catalogs $values.workqueue.managers $more }}yes{{ end -}}
{{- end -}}

{{/* The /probe targets, as a JSON list of kind and name. */}}
{{- define "hpc-exporter.probeTargets" -}}
{{- $targets := list -}}
{{- range $name, $_ := .Values.config.clusters -}}
  {{- $targets = append $targets (dict "kind" "cluster" "name" $name) -}}
{{- end -}}
{{- $workqueue := .Values.config.workqueue | default dict -}}
{{- $managers := .Values.workqueue.probeManagers | default (get $workqueue "probe-manager") | default list | toStrings -}}
{{- range $workqueue.targets -}}
  {{- if .probe }}{{ $managers = append $managers .address }}{{ end -}}
{{- end -}}
{{- range uniq $managers -}}
  {{- $targets = append $targets (dict "kind" "manager" "name" .) -}}
{{- end -}}
{{- toJson $targets -}}
{{- end -}}

{{/* Not empty if the exporter gets a web configuration. */}}
{{- define "hpc-exporter.isSecured" -}}
{{- if or .Values.web.configSecret .Values.web.tlsSecret .Values.web.users }}yes{{ end -}}
{{- end -}}

{{- define "hpc-exporter.webConfig" -}}
{{- with .Values.web -}}
{{- if .tlsSecret }}
tls_server_config:
  cert_file: /etc/hpc-exporter/tls/tls.crt
  key_file: /etc/hpc-exporter/tls/tls.key
  {{- if .clientCASecret }}
  client_auth_type: RequireAndVerifyClientCert
  client_ca_file: /etc/hpc-exporter/client-ca/ca.crt
  {{- end }}
  {{- with .clientAllowedSans }}
  client_allowed_sans: {{ toJson . }}
  {{- end }}
{{- end }}
{{- with .users }}
basic_auth_users:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}
{{- end -}}
