# Has the name of one of Warren's CRDs but not its label, as when
# cloudflare-operator runs in the cluster.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tunnels.networking.cfargotunnel.com
spec:
  group: networking.cfargotunnel.com
  scope: Namespaced
  names:
    kind: Tunnel
    plural: tunnels
  versions:
    - name: v1alpha2
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
