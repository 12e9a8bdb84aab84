{{/* The seconds of a number, or of a text such as 1h30m. */}}
{{- define "hpc-exporter.seconds" -}}
{{- if kindIs "string" . -}}
  {{- $units := dict "ms" 0.001 "s" 1 "m" 60 "h" 3600 "d" 86400 -}}
  {{- $sum := 0.0 -}}
  {{- range regexFindAll "[0-9.]+[a-z]+" . -1 -}}
    {{- $sum = addf $sum (mulf (regexFind "[0-9.]+" .) (get $units (regexFind "[a-z]+" .))) -}}
  {{- end -}}
  {{- toJson $sum -}}
{{- else -}}
  {{- toJson . -}}
{{- end -}}
{{- end -}}

{{/* Whole seconds in the largest unit that fits them, such as 90m. */}}
{{- define "hpc-exporter.duration" -}}
{{- if not (mod . 86400) }}{{ div . 86400 }}d
{{- else if not (mod . 3600) }}{{ div . 3600 }}h
{{- else if not (mod . 60) }}{{ div . 60 }}m
{{- else }}{{ . }}s
{{- end -}}
{{- end -}}

{{/* The text of each @slot@ in files/rules, as JSON. */}}
{{- define "hpc-exporter.slots" -}}
{{- $generated := .Files.Get "files/tuning.json" | fromJson -}}
{{- $slots := dict "scrape_job" .Values.scrapeJob -}}

{{- $thresholds := $generated.thresholds -}}
{{- range $name, $value := .Values.prometheusRule.thresholds -}}
  {{- $_ := set $thresholds $name $value -}}
{{- end -}}
{{- range $name, $value := $thresholds -}}
  {{- with get $generated.times $name -}}
    {{- $seconds := include "hpc-exporter.seconds" $value | float64 -}}
    {{- if or (lt $seconds .least) (gt $seconds .most) (and .whole (ne $seconds (floor $seconds))) -}}
      {{- fail (printf "prometheusRule.thresholds.%s must be %sfrom %vs to 365d" $name (ternary "whole seconds, " "" .whole) .least) -}}
    {{- end -}}
    {{- $value = $seconds -}}
  {{- end -}}
  {{- $_ := set $slots $name (toJson $value | trimAll "\"") -}}
{{- end -}}

{{- $links := $generated.links -}}
{{- range $name, $url := .Values.prometheusRule.links -}}
  {{- $_ := set $links $name (ternary $url (regexReplaceAll "/+$" $url "") (eq $name "runbook")) -}}
{{- end -}}
{{- if not (hasKey $links "runbook") -}}
  {{- $_ := set $links "runbook" (and $links.exporter (print $links.exporter "/runbook")) -}}
{{- end -}}
{{- range $name, $url := $links -}}
  {{- $_ := set $slots $name (replace "{cluster}" $generated.clusterInUrl $url) -}}
{{- end -}}
{{- toJson $slots -}}
{{- end -}}

{{/* Takes root, slots and the path of a rule file. Gives its group as JSON, with the site's values. */}}
{{- define "hpc-exporter.ruleGroup" -}}
{{- $site := .root.Values.prometheusRule -}}
{{- $slots := .slots -}}
{{- $text := .root.Files.Get .path -}}
{{- range regexFindAll "@[a-z_]+(/[0-9]+)?(:duration)?@" $text -1 | uniq -}}
  {{- $value := get $slots (regexFind "[a-z_]+" .) -}}
  {{- with regexFind "[0-9]+" . }}{{ $value = div $value . }}{{ end -}}
  {{- if contains ":duration" . }}{{ $value = include "hpc-exporter.duration" (int64 $value) }}{{ end -}}
  {{- $text = replace . (toString $value) $text -}}
{{- end -}}
{{- $group := first (fromYaml $text).groups -}}
{{- $rules := list -}}
{{- range $rule := $group.rules -}}
  {{- if $rule.alert -}}
    {{- $_ := merge $rule.labels $site.alertLabels -}}
    {{- range list "for" "keep_firing_for" -}}
      {{- if eq (get $rule .) "0d" }}{{ $_ := unset $rule . }}{{ end -}}
    {{- end -}}
    {{- range $annotation, $link := dict "page_url" "exporter" "dashboard_url" "grafana" "runbook_url" "runbook" -}}
      {{- if not (get $slots $link) }}{{ $_ := unset $rule.annotations $annotation }}{{ end -}}
    {{- end -}}
  {{- end -}}
  {{- if not (has $rule.alert $site.disabled) }}{{ $rules = append $rules $rule }}{{ end -}}
{{- end -}}
{{- set $group "rules" $rules | toJson -}}
{{- end -}}
