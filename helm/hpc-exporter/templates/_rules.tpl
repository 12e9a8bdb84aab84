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

{{/* Takes root, and optionally a partition. Gives the text of each @slot@ in files/rules, as JSON. */}}
{{- define "hpc-exporter.slots" -}}
{{- $generated := .root.Files.Get "files/tuning.json" | fromJson -}}
{{- $site := .root.Values.prometheusRule -}}
{{- $slots := dict "scrape_job" .root.Values.scrapeJob -}}
{{- $place := "prometheusRule" -}}

{{- $thresholds := $generated.thresholds -}}
{{- range $name, $value := $site.thresholds -}}
  {{- $_ := set $thresholds $name $value -}}
{{- end -}}
{{- with .partition -}}
  {{- $place = print $place ".partitions." . -}}
  {{- range $name, $value := (get $site.partitions .).thresholds -}}
    {{- $_ := set $thresholds $name $value -}}
  {{- end -}}
{{- end -}}
{{- range $name, $value := $thresholds -}}
  {{- with get $generated.times $name -}}
    {{- $seconds := include "hpc-exporter.seconds" $value | float64 -}}
    {{- if or (lt $seconds .least) (gt $seconds .most) (and .whole (ne $seconds (floor $seconds))) -}}
      {{- fail (printf "%s.thresholds.%s must be %sfrom %vs to 365d" $place $name (ternary "whole seconds, " "" .whole) .least) -}}
    {{- end -}}
    {{- $value = $seconds -}}
  {{- end -}}
  {{- $_ := set $slots $name (toJson $value | trimAll "\"") -}}
{{- end -}}

{{- $links := $generated.links -}}
{{- range $name, $url := $site.links -}}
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
{{- define "hpc-exporter.filledGroup" -}}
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
{{- end -}}
{{- toJson $group -}}
{{- end -}}

{{/* Takes expr, operator and partitions. Gives the expression with, or without, those partitions. */}}
{{- define "hpc-exporter.narrowed" -}}
{{- $names := list -}}
{{- range .partitions -}}
  {{- $names = append $names (printf `label_replace(vector(1), "partition", "%s", "", "")` .) -}}
{{- end -}}
{{- printf "(\n%s\n)\n%s on (partition) (%s)" (indent 2 .expr) .operator (join " or " $names) -}}
{{- end -}}

{{/* Takes root, path, slots, and each partition's slots. Gives the group as JSON, without disabled
alerts, and with one more rule for each partition whose thresholds change an alert. */}}
{{- define "hpc-exporter.ruleGroup" -}}
{{- $site := .root.Values.prometheusRule -}}
{{- $tunable := (.root.Files.Get "files/tuning.json" | fromJson).partitionAlerts -}}
{{- $group := include "hpc-exporter.filledGroup" . | fromJson -}}
{{- $own := dict -}}
{{- $rules := list -}}
{{- range $place, $rule := $group.rules -}}
  {{- $apart := list -}}
  {{- $more := list -}}
  {{- range $name, $slots := ternary $.partitionSlots dict (has $rule.alert $tunable) -}}
    {{- if not (hasKey $own $name) -}}
      {{- $_ := set $own $name (include "hpc-exporter.filledGroup" (dict "root" $.root "path" $.path "slots" $slots) | fromJson) -}}
    {{- end -}}
    {{- $changed := index (get $own $name).rules $place -}}
    {{- if has $rule.alert ((get $site.partitions $name).disabled | default list) -}}
      {{- $apart = append $apart $name -}}
    {{- else if not (deepEqual $changed $rule) -}}
      {{- $apart = append $apart $name -}}
      {{- $_ := set $changed "expr" (include "hpc-exporter.narrowed" (dict "expr" $changed.expr "operator" "and" "partitions" (list $name))) -}}
      {{- $_ := set $changed.labels "partition" $name -}}
      {{- $more = append $more $changed -}}
    {{- end -}}
  {{- end -}}
  {{- with $apart -}}
    {{- $_ := set $rule "expr" (include "hpc-exporter.narrowed" (dict "expr" $rule.expr "operator" "unless" "partitions" .)) -}}
  {{- end -}}
  {{- if not (has $rule.alert $site.disabled) }}{{ $rules = concat (append $rules $rule) $more }}{{ end -}}
{{- end -}}
{{- set $group "rules" $rules | toJson -}}
{{- end -}}

{{/* What the exporter gets as --rules.config, so that its reports agree with the alerts. Or empty. */}}
{{- define "hpc-exporter.rulesConfig" -}}
{{- $given := pick .Values.prometheusRule "thresholds" "disabled" "partitions" -}}
{{- if compact (values $given) }}{{ toJson $given }}{{ end -}}
{{- end -}}

{{/* The rule files and dashboards that the site does not need, as a JSON list. */}}
{{- define "hpc-exporter.unwantedFiles" -}}
{{- $generated := .Files.Get "files/tuning.json" | fromJson -}}
{{- ternary list $generated.workqueueFiles .Values.workqueue.enabled | toJson -}}
{{- end -}}
