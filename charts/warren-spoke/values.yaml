# The features that the hub gets permissions for. List the others in the MemberCluster's spec.disabledFeatures.
features: [cloudflare, ngrok, placeholder, gateway, ingress]

# The only namespaces that the hub may work in. They must exist, and match the
# MemberCluster's spec.namespaces. Empty means the whole cluster.
namespaces: []

crds:
  # Lets the hub create CRDs, and update Warren's own.
  managedByHub: true
  # Has Helm install the features' CRDs. Uninstalling keeps them.
  install: false

# Users and Groups that get the same roles, such as the hub's cloud identity:
#   - {kind: Group, name: warren}
extraSubjects: []

# Lets the hub renew its own token. It does so if its Secret for this cluster has
# the annotation warren.dev/renew-token.
renewToken: false

# Makes a Secret, named like the ServiceAccount, with a token that lasts until
# the Secret is deleted. It is for a kubeconfig that you assemble yourself.
tokenSecret: false

# The relay of a spoke that dials out; see docs/dial-out.md. One namespace can hold one.
relay:
  # What `warren cluster add NAME --dial-out` printed. Setting it installs the relay.
  # Keep it set: it works once, but it also holds the hub's address and pins its key.
  joinToken: ""
  # Installs the relay with no joinToken here. You make the Secret warren-relay, with
  # the keys joinToken and serviceAccount (the name of this release's).
  externalSecret: false
  # A proxy on the way to the hub, such as http://proxy.example.com:3128.
  httpsProxy: ""
  # The hub's image. Empty means localhost/warren at the chart's appVersion.
  image: ""
  # Lets the hub change the image, in its staged rollout. The chart then keeps the hub's choice.
  followHub: true
  imagePullSecrets: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}
  podLabels: {}
  podAnnotations: {}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  priorityClassName: ""
