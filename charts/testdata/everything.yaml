image:
  pullSecrets: [mirror]
imageRegistry: mirror.example.com/cache
podSettings:
  all:
    nodeSelector: {pool: edge}
    podSecurityContext: {runAsUser: 1000660000}
  proxy:
    tolerations: []
    resources: {limits: {cpu: 2, memory: 2Gi}}
crds:
  install: true
  patterns: ["*/Tunnel*", "ngrok.k8s.ngrok.com/*"]
targetNamespaces: [shop, store]
syncPeriod: 5m
leaseDuration: 10s
concurrency: 8
spokeRateLimit: 0
providerRateLimit: 2.5
userAgentSuffix: platform-team
formerHubIDs: [0123456789abcdef]
providers:
  cloudflareURL: http://127.0.0.1:1
  ngrokURL: http://127.0.0.1:2
placeholderImage: example.com/pause:3.10
keyVault:
  ingressClasses: [traefik, nginx]
  gatewayClasses: [istio, warren]
  tenantID: 11111111-1111-1111-1111-111111111111
  cloud: AzureChinaCloud
  namespace: certificates
  nodeIdentity:
    clientID: 33333333-3333-3333-3333-333333333333
    allow: [{namespace: shop, vaults: [shop-vault, blog-vault]}, {namespace: "*", vaults: [shared-vault]}]
kubeconfigs:
  allow: [proxy-url]
  allowExec: ["https://east.example.com /plugins/login get-token", "https://west.example.com /plugins/other --scopes a,b"]
discovery:
  argocdNamespace: argocd
  clusterAPINamespaces: [capi]
webhooks:
  port: 10250
flowSchema:
  enabled: true
metrics:
  readers: [{kind: Group, name: monitoring}]
  certSecret: metrics-tls
  profiling: true
  prometheusRule: {enabled: true}
  dashboards: {enabled: true, annotations: {grafana_folder: Warren}}
  serviceMonitor: {enabled: true, labels: {release: prometheus}}
otlp:
  endpoint: http://127.0.0.1:4318
networkPolicy:
  enabled: true
  metricsFrom: [{podSelector: {}}]
  egress: [{ports: [{port: 443}]}]
priorityClassName: high
tolerations: [{key: dedicated, operator: Exists}]
podLabels: {team: platform}
podAnnotations: {team: platform}
serviceAccountAnnotations: {team: platform}
serviceAccountLabels: {team: platform}
extraEnv: [{name: HOME, value: /plugins}]
extraVolumes: [{name: plugins, emptyDir: {}}]
extraVolumeMounts: [{name: plugins, mountPath: /plugins}]
relay:
  enabled: true
  service: {annotations: {team: platform}, loadBalancerSourceRanges: [192.0.2.0/24]}
