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
