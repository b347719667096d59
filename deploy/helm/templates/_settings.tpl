{{/* The settings in force, as JSON: the service's defaults under the given ones. */}}
{{- define "linucb.settings" -}}
{{- mergeOverwrite (.Files.Get "files/derived.yaml" | fromYaml).defaults (deepCopy .Values.settings) | toJson -}}
{{- end -}}

{{/* (path, table) as TOML with dotted keys. toToml would write 6000 as 6000.0, which librdkafka refuses. */}}
{{- define "linucb.toml" -}}
{{- $path := first . -}}
{{- range $key, $value := last . -}}
{{- $name := print $path (ternary $key (toJson $key) (regexMatch "^[A-Za-z0-9_-]+$" $key)) -}}
{{- if kindIs "map" $value -}}
{{- include "linucb.toml" (list (print $name ".") $value) -}}
{{- else if not (kindIs "invalid" $value) -}}
{{- printf "%s = %s\n" $name (include "linucb.tomlValue" (list $value)) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* (value) on one line. That is its JSON, except for the tables in a list such as rewards.events. */}}
{{- define "linucb.tomlValue" -}}
{{- $value := first . -}}
{{- $parts := list -}}
{{- if kindIs "map" $value -}}
{{- range $key, $each := $value -}}
{{- $parts = append $parts (printf "%s = %s" (toJson $key) (include "linucb.tomlValue" (list $each))) -}}
{{- end -}}
{{- printf "{%s}" (join ", " $parts) -}}
{{- else if kindIs "slice" $value -}}
{{- range $value -}}
{{- $parts = append $parts (include "linucb.tomlValue" (list .)) -}}
{{- end -}}
{{- printf "[%s]" (join "," $parts) -}}
{{- else -}}
{{- toJson $value -}}
{{- end -}}
{{- end -}}

{{/* (settings, role) to the topic's name. */}}
{{- define "linucb.topic" -}}
{{- get (first .).topics (last . | replace "-" "_") | default (printf "%s.%s" (first .).name (last .)) -}}
{{- end -}}

{{/* (settings, value) to text, for a value of derived.yaml that may grow with a setting. */}}
{{- define "linucb.derived" -}}
{{- $value := last . -}}
{{- if kindIs "map" $value -}}
{{- max $value.least (round (mulf $value.times (index (first .) $value.section $value.key)) 0 | int64) -}}
{{- else -}}
{{- $value -}}
{{- end -}}
{{- end -}}

{{/* A replica asks for its share of the open events, and may grow to hold all that the cap allows. */}}
{{- define "linucb.resources" -}}
{{- $settings := include "linucb.settings" . | fromJson -}}
{{- $sizing := .Values.sizing -}}
{{- if and $settings.features.named (not $sizing.features) -}}
{{- fail "sizing.features: with named features, give the number of columns that they make" -}}
{{- end -}}
{{- $features := $sizing.features | default $settings.features.dimension -}}
{{- $base := addf 3e8 (mulf 90 $sizing.arms $features $features) -}}
{{- $event := addf 72 (mulf 8 $features) -}}
{{- $usual := mulf $event 550 $settings.rewards.window_seconds | maxf 2e9 | minf 16e9 -}}
{{- $cap := mulf $event $settings.journal.max_open_events | default $usual -}}
{{- $open := minf $cap (mulf $event $sizing.contextsPerSecond 1.25 $settings.rewards.window_seconds) -}}
{{- $request := printf "%.0fM" (divf (addf $base (divf $open .Values.replicas)) 1e6 | ceil) -}}
{{- $limit := printf "%.0fM" (divf (addf $base $cap) 1e6 | ceil) -}}
{{- $sized := dict "requests" (dict "cpu" "1" "memory" $request) "limits" (dict "memory" $limit) -}}
{{- mergeOverwrite $sized .Values.resources | toYaml -}}
{{- end -}}
