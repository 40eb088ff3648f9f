# Replicas share the clusters between them. With two or more, an upgrade or a
# lost node leaves no cluster unserved.
replicas: 2

image:
  # No image is published. The default is the name that `make image` gives, for
  # clusters that load the archive; otherwise name the place you pushed it to.
  repository: localhost/warren
  # Empty means the chart's appVersion.
  tag: ""
  # Pins the image, as sha256:...
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace. Agents and proxies in spokes
  # look for Secrets of the same names in their own; Warren does not copy them.
  pullSecrets: []

# A mirror, such as mirror.example.com/cache. It replaces the registry of the
# hub's image and of every image that Warren runs in spokes.
imageRegistry: ""

# Settings of the pods that Warren runs in spokes, under the keys all, connector,
# agent, proxy and placeholder; see docs/pods.md. A MemberCluster overrides them.
#   all: {nodeSelector: {pool: edge}}
podSettings: {}

crds:
  # auto: Warren installs and upgrades its CRDs, on the hub and on spokes.
  # none: it writes no CRD, and gets no permission to on the hub.
  management: auto
  # Globs on group/Kind, such as "ngrok.k8s.ngrok.com/*", that limit what auto
  # installs on spokes. Empty means all.
  patterns: []
  # Has Helm install the hub's own CRDs, as none calls for. Uninstalling keeps them.
  install: false

# Narrows every spoke to these namespaces. Empty leaves that to each MemberCluster.
targetNamespaces: []

# For the next five, null means Warren's own default; see `warren hub --help`.
# How often changes made by hand at a provider are repaired, such as 10m or never.
syncPeriod: null
# How long a replica may be silent before its clusters are taken, such as 5s.
leaseDuration: null
# How many of one cluster's objects a controller works on at once.
concurrency: null
# Requests a second to each spoke. 0 is no limit.
spokeRateLimit: null
# Requests a second from one replica with one provider credential, within the
# provider's own budget. 0 leaves it to that budget.
providerRateLimit: null

# What Warren does with objects that set no policy: manage, skip or detach-on-delete.
# For these three too, null means Warren's own default.
reconcilePolicy: null
# The namespace of ClusterTunnels' Secrets and connectors in each spoke.
clusterResourceNamespace: null
# Lets a binding replace a DNS record that no operator has marked as its own.
overwriteUnmanagedDNS: null

# The image of placeholder pods. Empty means registry.k8s.io/pause.
placeholderImage: ""

# Certificates from Azure Key Vault. A MemberCluster's spec.keyVault overrides
# each of these, and empty means what AKS's application routing add-on uses.
keyVault:
  ingressClasses: []
  gatewayClasses: []
  # There is no default.
  tenantID: ""
  cloud: ""
  # Holds the default certificates of NginxIngressControllers.
  namespace: ""
  nodeIdentity:
    # Empty means the system-assigned identity.
    clientID: ""
    # Whoever can write an Ingress in a listed namespace can read all of its vaults, in every cluster:
    #   - {namespace: shop, vaults: [shop-vault]}
    allow: []

# debug, info or error.
logLevel: info
# Added to the User-Agent of Warren's requests.
userAgentSuffix: ""
# IDs of hubs that this one replaces. It takes over what they marked as theirs.
formerHubIDs: []

# Base URLs of the providers' APIs. Empty means the real ones.
providers:
  cloudflareURL: ""
  ngrokURL: ""

# What spokes' kubeconfigs may use beyond an inline CA and credential.
kubeconfigs:
  # Any of insecure-tls, impersonation and proxy-url.
  allow: []
  # Exec plugins, each as "https://HOST [NAME=VALUE ...] COMMAND [ARGUMENT ...]".
  # The hub stands in for those of EKS, GKE and AKS; see docs/cloud-identity.md.
  # Bring others with initContainers and extraVolumes.
  allowExec: []

# Other tools' cluster Secrets. Warren may then read every Secret in these namespaces.
discovery:
  argocdNamespace: ""
  clusterAPINamespaces: []

# Validation of MemberClusters and ProviderAccounts in the release's namespace.
# Warren issues and rotates the certificate itself.
webhooks:
  enabled: true
  # Ignore admits objects unchecked while no replica answers.
  failurePolicy: Fail
  # The pods' port, which the API server must reach. The firewall of a private GKE cluster may let only 10250 through.
  port: 9443

# The listener for spokes that dial out; see docs/dial-out.md.
relay:
  enabled: false
  # The pods' port. It takes TLS, or plain HTTP from a reverse proxy that has ended the TLS.
  port: 8444
  service:
    # Use ClusterIP behind an Ingress or a Gateway that Warren does not manage.
    type: LoadBalancer
    port: 443
    # For the types NodePort and LoadBalancer. 0 lets Kubernetes choose.
    nodePort: 0
    annotations: {}
    # Empty admits every address.
    loadBalancerSourceRanges: []
    # For the types NodePort and LoadBalancer. Local keeps callers' addresses, so that a flood from one
    # does not crowd out the relays. It needs a load balancer that sends only to nodes with a replica.
    externalTrafficPolicy: Cluster

# API Priority and Fairness for the replicas' heartbeats. Without it they queue
# with the hub's other calls, and a busy API server can pause a replica's writes.
flowSchema:
  # Makes a FlowSchema for the hub's calls on Leases in the release's namespace.
  enabled: false
  # An existing PriorityLevelConfiguration.
  priorityLevel: leader-election
  # The lowest number wins. Kubernetes' own schema for ServiceAccounts has 9000.
  matchingPrecedence: 250

metrics:
  enabled: true
  # Serves over TLS, and only to those who may get /metrics.
  secure: true
  # Subjects that are allowed to, such as
  #   - {kind: ServiceAccount, name: prometheus, namespace: monitoring}
  readers: []
  # A kubernetes.io/tls Secret. Empty means a self-signed certificate.
  certSecret: ""
  # Serves /debug/pprof to the readers too. It needs secure.
  profiling: false
  serviceMonitor:
    # Needs the Prometheus operator's CRDs.
    enabled: false
    labels: {}
    interval: 30s
    # How Prometheus verifies certSecret. Empty skips verification.
    tlsConfig: {}
  prometheusRule:
    # Ships Warren's alerts. Needs the Prometheus operator's CRDs.
    enabled: false
    labels: {}
  dashboards:
    # Ships the Grafana dashboards as ConfigMaps, for Grafana's sidecar to find.
    enabled: false
    # Empty means the release's.
    namespace: ""
    labels:
      grafana_dashboard: "1"
    annotations: {}

otlp:
  # Where to send traces, such as http://collector.monitoring:4318. Empty is off.
  endpoint: ""
  # http/protobuf or grpc.
  protocol: http/protobuf

networkPolicy:
  # Closes every port but the webhooks', the probes', the metrics' and the relays'.
  enabled: false
  # Peers that may reach the metrics. Empty means all.
  metricsFrom: []
  # Egress rules. They must cover DNS, every API server and the providers;
  # with relay.enabled, the way between replicas is added.
  # Empty leaves egress open.
  egress: []

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Memory grows with the number of clusters that a replica owns. The limit suits
# 500 clusters with 50,000 objects between them; see docs/performance.md.
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 4Gi

# These two meet the restricted Pod Security Standard. They name no user, so the
# hub runs as its image's, or as the one that the platform assigns.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# Empty spreads replicas over nodes and zones where there are several.
topologySpreadConstraints: []
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
priorityClassName: ""

# For a cloud's workload identity, among other things; see docs/cloud-identity.md.
serviceAccountAnnotations: {}
serviceAccountLabels: {}
podAnnotations: {}
podLabels: {}

# Added as they are.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
initContainers: []
