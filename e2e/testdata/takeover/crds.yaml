# These stand in for cloudflare-operator's CRDs: the same names and versions, and no schema.
items:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: tunnels.networking.cfargotunnel.com}
    spec:
      group: networking.cfargotunnel.com
      scope: Namespaced
      names: {kind: Tunnel, plural: tunnels}
      versions:
        - {name: v1alpha1, served: true, storage: false, subresources: {status: {}}, schema: &anything {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
        - {name: v1alpha2, served: true, storage: true, subresources: {status: {}}, schema: *anything}
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: clustertunnels.networking.cfargotunnel.com}
    spec:
      group: networking.cfargotunnel.com
      scope: Cluster
      names: {kind: ClusterTunnel, plural: clustertunnels}
      versions:
        - {name: v1alpha1, served: true, storage: false, subresources: {status: {}}, schema: *anything}
        - {name: v1alpha2, served: true, storage: true, subresources: {status: {}}, schema: *anything}
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: tunnelbindings.networking.cfargotunnel.com}
    spec:
      group: networking.cfargotunnel.com
      scope: Namespaced
      names: {kind: TunnelBinding, plural: tunnelbindings}
      versions:
        - {name: v1alpha1, served: true, storage: true, subresources: {status: {}}, schema: *anything}
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: accesstunnels.networking.cfargotunnel.com}
    spec:
      group: networking.cfargotunnel.com
      scope: Namespaced
      names: {kind: AccessTunnel, plural: accesstunnels}
      versions:
        - {name: v1alpha1, served: true, storage: true, subresources: {status: {}}, schema: *anything}
