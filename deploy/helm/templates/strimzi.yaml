{{- define "linucb.strimzi" -}}
namespace: {{ .Values.strimzi.namespace | default .Release.Namespace | quote }}
labels:
  {{- include "linucb.labels" . | nindent 2 }}
  strimzi.io/cluster: {{ required "strimzi.cluster: give the name of the Kafka resource" .Values.strimzi.cluster | quote }}
{{- end -}}

{{- $settings := include "linucb.settings" . | fromJson -}}
{{- $derived := .Files.Get "files/derived.yaml" | fromYaml -}}
{{- $replicas := $settings.topics.replication_factor | default 3 | int -}}

{{- range $role, $topic := $derived.topics }}
{{- if and $.Values.strimzi.topics.enabled (not (has $role $.Values.strimzi.topics.existing)) }}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: {{ include "linucb.name" $ }}.{{ $role }}
  {{- include "linucb.strimzi" $ | nindent 2 }}
  annotations:
    # The topics hold the model, and Strimzi deletes a topic with its resource.
    helm.sh/resource-policy: keep
spec:
  topicName: {{ include "linucb.topic" (list $settings $role) | quote }}
  partitions: {{ include "linucb.derived" (list $settings $topic.partitions) }}
  replicas: {{ $replicas }}
  config:
    min.insync.replicas: {{ ternary "2" "1" (ge $replicas 3) | quote }}
    {{- range $key, $value := $topic.config }}
    {{ $key }}: {{ include "linucb.derived" (list $settings $value) | quote }}
    {{- end }}
{{- end }}
{{- end }}

{{- $users := dict (include "linucb.name" .) $derived.rights }}
{{- /* Each further topic of reward events is read by a group of its own. */}}
{{- $further := list }}
{{- range dig "rewards" "events" list $settings }}
{{- $further = append $further (get . "topic") }}
{{- end }}
{{- $further = without ($further | compact | uniq) (include "linucb.topic" (list $settings "rewards")) }}
{{- if .Values.gateway.enabled }}
{{- $rights := concat $derived.callerRights (.Values.gateway.editorToken.secret | empty | ternary list $derived.editorRights) }}
{{- $_ := set $users (print (include "linucb.name" .) "-gateway") $rights }}
{{- end }}
{{- range $user, $rights := ternary $users dict .Values.strimzi.user.enabled }}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: {{ $user }}
  {{- include "linucb.strimzi" $ | nindent 2 }}
spec:
  authentication:
    type: {{ $.Values.strimzi.user.authentication }}
  authorization:
    type: simple
    acls:
      {{- range $right := $rights }}
      {{- $names := list (printf "%s.%s" $settings.name $right.role) }}
      {{- if eq $right.role "replies" }}
      {{- $names = $settings.topics.replies }}
      {{- else if eq $right.type "topic" }}
      {{- $names = list (include "linucb.topic" (list $settings $right.role)) }}
      {{- end }}
      {{- range $names }}
      - resource:
          type: {{ $right.type }}
          name: {{ quote . }}
          patternType: {{ $right.patternType }}
        operations: {{ toJson $right.operations }}
      {{- end }}
      {{- end }}
      {{- range $topic := ternary $further list (eq $user (include "linucb.name" $)) }}
      {{- range $type, $name := dict "topic" $topic "group" (printf "%s.forward.%s" $settings.name $topic) }}
      - resource:
          type: {{ $type }}
          name: {{ quote $name }}
          patternType: literal
        operations: ["Read"]
      {{- end }}
      {{- end }}
{{- end }}
