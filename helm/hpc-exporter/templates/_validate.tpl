{{/* Refuses values that are incomplete, or that would have no effect. */}}
{{- define "hpc-exporter.validate" -}}
{{- $slurm := .Values.slurm -}}
{{- $web := .Values.web -}}
{{- $monitor := .Values.serviceMonitor -}}

{{- if and .Values.stateClaim (gt (int .Values.replicaCount) 1) -}}
  {{- fail "stateClaim needs replicaCount 1: two exporters cannot share one state" -}}
{{- end -}}

{{- $given := merge (omit $slurm "mode" "munge") (dict "munge.keySecret" $slurm.munge.keySecret "munge.hostFolder" $slurm.munge.hostFolder) -}}
{{- $needed := get (dict
  "none" list
  "munge" (list (list "conf" "confConfigMap") (list "munge.keySecret" "munge.hostFolder"))
  "token" (list (list "conf" "confConfigMap") (list "tokenSecret"))
  "rest" (list (list "restUrl") (list "tokenSecret"))
) $slurm.mode -}}
{{- $allowed := get (dict
  "none" list
  "munge" (list "passwdConfigMap")
  "token" (list "passwdConfigMap")
  "rest" (list "caSecret")
) $slurm.mode -}}
{{- range $choices := $needed -}}
  {{- $allowed = concat $allowed $choices -}}
  {{- $count := 0 -}}
  {{- range $choices }}{{ if get $given . }}{{ $count = add1 $count }}{{ end }}{{ end -}}
  {{- if ne (int $count) 1 -}}
    {{- fail (printf "slurm.mode %s needs one value: slurm.%s" $slurm.mode (join " or slurm." $choices)) -}}
  {{- end -}}
{{- end -}}
{{- range $name, $value := $given -}}
  {{- if and $value (not (has $name $allowed)) -}}
    {{- fail (printf "slurm.%s has no effect with slurm.mode %s" $name $slurm.mode) -}}
  {{- end -}}
{{- end -}}

{{- with .Values.workqueue -}}
  {{- if and (not .enabled) (or .catalogs .managers .probeManagers) -}}
    {{- fail "workqueue.enabled is false, so these catalogs and managers would have no alerts: remove them, or set it to true" -}}
  {{- end -}}
{{- end -}}
{{- if and .Values.demo (ne $slurm.mode "none") -}}
  {{- fail "demo replaces Slurm: set demo to false, or slurm.mode to none" -}}
{{- end -}}
{{- if not (or (include "hpc-exporter.servesMetrics" .) (include "hpc-exporter.probeTargets" . | fromJsonArray)) -}}
  {{- fail "nothing to read: set slurm.mode, workqueue.catalogs, workqueue.managers or demo" -}}
{{- end -}}

{{- range $name, $hash := $web.users -}}
  {{- if not (regexMatch "^\\$2[aby]\\$[0-9]{2}\\$[./A-Za-z0-9]{53}$" $hash) -}}
    {{- fail (printf "web.users.%s is not a bcrypt hash: make one with 'hpc-exporter hash-password'" $name) -}}
  {{- end -}}
{{- end -}}
{{- if and $web.configSecret (or $web.users $web.clientAllowedSans) -}}
  {{- fail "web.configSecret replaces web.users and web.clientAllowedSans: give one or the other" -}}
{{- end -}}
{{- if and $web.clientCASecret (not $web.tlsSecret) -}}
  {{- fail "web.clientCASecret needs web.tlsSecret" -}}
{{- end -}}
{{- if and $web.clientAllowedSans (not $web.clientCASecret) -}}
  {{- fail "web.clientAllowedSans needs web.clientCASecret" -}}
{{- end -}}
{{- if and $monitor.enabled $web.users (not $monitor.basicAuthSecret) -}}
  {{- fail "with web.users, Prometheus needs serviceMonitor.basicAuthSecret" -}}
{{- end -}}
{{- if and $monitor.enabled $web.clientCASecret (not $monitor.clientCertSecret) (not $monitor.tlsConfig) -}}
  {{- fail "with web.clientCASecret, Prometheus needs serviceMonitor.clientCertSecret" -}}
{{- end -}}
{{- $seconds := dict -}}
{{- range list "interval" "scrapeTimeout" -}}
  {{- $text := get $monitor . -}}
  {{- $_ := set $seconds . (mul (regexFind "^[0-9]+" $text) (get (dict "s" 1 "m" 60 "h" 3600) (regexFind ".$" $text))) -}}
{{- end -}}
{{- if gt $seconds.scrapeTimeout $seconds.interval -}}
  {{- fail "serviceMonitor.scrapeTimeout is above serviceMonitor.interval, so Prometheus would not scrape" -}}
{{- end -}}
{{- end -}}
