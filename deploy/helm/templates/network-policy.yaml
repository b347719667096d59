{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "linucb.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "linucb.labels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- with .Values.networkPolicy }}
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ quote .prometheusNamespace }}
        {{- if $.isGateway }}
        {{- toYaml ($.Values.gateway.callers | default (list (dict "podSelector" dict))) | nindent 8 }}
        {{- end }}
      ports:
        - port: http
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        # OpenShift's DNS pods listen here, and a policy applies to the pod's port, not the Service's.
        - {port: 5353, protocol: UDP}
        - {port: 5353, protocol: TCP}
    - ports:
        {{- range .kafkaPorts }}
        - port: {{ . }}
        {{- end }}
      {{- with .kafkaPeers }}
      to:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if eq .cloudIdentity "irsa" }}
    # AWS STS has no fixed addresses.
    - ports: [{port: 443}]
    {{- else if eq .cloudIdentity "eks-pod-identity" }}
    - to: [{ipBlock: {cidr: 169.254.170.23/32}}, {ipBlock: {cidr: "fd00:ec2::23/128"}}]
      ports: [{port: 80}]
    {{- else if eq .cloudIdentity "gke" }}
    # GKE's metadata server, with Dataplane V2 and without it.
    - to: [{ipBlock: {cidr: 169.254.169.254/32}}]
      ports: [{port: 80}, {port: 8080}]
    - to: [{ipBlock: {cidr: 169.254.169.252/32}}]
      ports: [{port: 987}, {port: 988}]
    {{- end }}
    {{- with .extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- end }}
{{- end }}
