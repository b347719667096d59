{{- /* The gateway's objects come from the replicas' templates, with its own values laid over theirs. */ -}}
{{- if .Values.gateway.enabled -}}
{{- $own := .Values.gateway -}}
{{- if not $own.token.secret -}}
{{- fail "gateway.token.secret: give the name of the Secret that holds the callers' token" -}}
{{- end -}}
{{- if and .Values.strimzi.user.enabled (not $own.kafkaSecrets) -}}
{{- fail (printf "gateway.kafkaSecrets: give the credentials of the KafkaUser %s-gateway, since the replicas' user may not write contexts" (include "linucb.name" .)) -}}
{{- end -}}
{{- $tokens := dict "token" $own.token -}}
{{- if $own.editorToken.secret -}}
{{- $_ := set $tokens "editor_token" $own.editorToken -}}
{{- end -}}

{{- $values := deepCopy .Values -}}
{{- $_ := set $values "replicas" $own.replicas -}}
{{- $_ := set $values "serviceAccount" $own.serviceAccount -}}
{{- $_ := set $values "registrySecrets" dict -}}
{{- $_ := set $values.autoscaling "enabled" false -}}
{{- /* A property of the gateway's replaces the replicas', however either is spelled and wherever it is given. */ -}}
{{- range $property := keys $own.kafka $own.kafkaSecrets -}}
{{- range $inherited := list $values.settings.kafka $values.kafkaSecrets -}}
{{- range keys $inherited -}}
{{- if eq (replace "_" "." .) (replace "_" "." $property) -}}
{{- $_ := unset $inherited . -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- $_ := merge $values.settings.kafka $own.kafka -}}
{{- $_ := merge $values.kafkaSecrets $own.kafkaSecrets -}}

{{- $gateway := dict "isGateway" true "tokens" $tokens "Values" $values "Release" .Release "Chart" .Chart "Files" .Files "Template" .Template -}}
{{- range list "configmap" "deployment" "disruption-budget" "network-policy" "prometheus-rule" "service" "service-account" "service-monitor" }}
---
{{ include (printf "%s/%s.yaml" $.Template.BasePath .) $gateway }}
{{- end }}
{{- end }}
