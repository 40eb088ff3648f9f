---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
    warren.dev/content-hash: "83e02bae6d1d876d07380eb8cc64d5bf86375907"
    warren.dev/version: v0.1.0
  labels:
    app.kubernetes.io/part-of: warren
  name: memberclusters.warren.dev
spec:
  group: warren.dev
  names:
    categories:
    - warren
    kind: MemberCluster
    listKind: MemberClusterList
    plural: memberclusters
    singular: membercluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.owner
      name: Owner
      type: string
    - jsonPath: .status.kubernetesVersion
      name: Version
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          MemberCluster is one registration of a cluster with the hub. Warren makes it
          from the kubeconfig Secret of the same name, unless it exists already, and
          keeps it when the Secret goes.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: MemberClusterSpec says how Warren treats a cluster.
            properties:
              adopt:
                description: |-
                  Adopt names the operators whose objects Warren takes over in this
                  cluster. Stop the operator first.
                items:
                  description: Predecessor names an operator that Warren can take
                    over from.
                  enum:
                  - cloudflare
                  - ngrok
                  - keyvault
                  type: string
                type: array
                x-kubernetes-list-type: set
              clusterDomain:
                description: |-
                  ClusterDomain is the cluster's DNS domain, as in
                  SERVICE.NAMESPACE.svc.DOMAIN. Empty means cluster.local.
                maxLength: 253
                pattern: ^([-a-zA-Z0-9]+\.?)*$
                type: string
              disabledFeatures:
                description: DisabledFeatures names features that stay off in this
                  cluster.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
              drain:
                description: |-
                  Drain moves shared hostnames to other clusters and leaves shared pools,
                  as for maintenance. Names that only this cluster serves stay.
                type: boolean
              keyVault:
                description: KeyVault overrides the hub's settings for certificates
                  from Azure Key Vault.
                properties:
                  cloud:
                    description: |-
                      Cloud is the Azure provider's cloudName, such as AzureChinaCloud. A URI
                      with the host of a sovereign cloud names its own.
                    pattern: ^[a-zA-Z]*$
                    type: string
                  gatewayClasses:
                    description: GatewayClasses are those whose Gateways are served.
                    items:
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  imagePullSecrets:
                    description: ImagePullSecrets name Secrets in each placeholder's
                      own namespace.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  ingressClasses:
                    description: |-
                      IngressClasses are those whose Ingresses are served, beside the class of
                      each NginxIngressController.
                    items:
                      pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  namespace:
                    description: Namespace holds the default certificates of NginxIngressControllers.
                    maxLength: 63
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                    type: string
                  nodeIdentity:
                    description: NodeIdentity is the managed identity that all pods
                      of a node share.
                    properties:
                      allow:
                        description: Allow replaces the hub's list, even if it is
                          empty.
                        items:
                          description: VaultGrant lets whoever can write an Ingress
                            in a namespace read every secret of some vaults.
                          properties:
                            namespace:
                              description: Namespace is a name, or "*" for all.
                              pattern: ^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                              type: string
                            vaults:
                              description: Vaults are names, not URIs.
                              items:
                                pattern: ^[-a-zA-Z0-9]{3,24}$
                                type: string
                              minItems: 1
                              type: array
                              x-kubernetes-list-type: set
                          required:
                          - namespace
                          - vaults
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      clientID:
                        description: |-
                          ClientID is that of a user-assigned identity. With none here or on the
                          hub, the system-assigned one is used.
                        pattern: ^[-a-zA-Z0-9.]*$
                        type: string
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: NodeSelector keeps placeholders to the nodes on which
                      the provider runs.
                    type: object
                  registry:
                    description: |-
                      Registry mirrors the image of the cluster's placeholder pods. Like the
                      fields below, it applies to the placeholders of other providers too.
                    pattern: ^([-a-zA-Z0-9.]+(:[0-9]+)?(/[-a-z0-9._]+)*/?)?$
                    type: string
                  tenantID:
                    description: TenantID is the Microsoft Entra tenant of the vaults.
                    pattern: ^[-a-zA-Z0-9.]*$
                    type: string
                  tolerations:
                    description: Tolerations are the placeholders'.
                    items:
                      description: |-
                        The pod this Toleration is attached to tolerates any taint that matches
                        the triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: |-
                            Effect indicates the taint effect to match. Empty means match all taint effects.
                            When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: |-
                            Key is the taint key that the toleration applies to. Empty means match all taint keys.
                            If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                          type: string
                        operator:
                          description: |-
                            Operator represents a key's relationship to the value.
                            Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                            Exists is equivalent to wildcard for value, so that a pod can
                            tolerate all taints of a particular category.
                            Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                          type: string
                        tolerationSeconds:
                          description: |-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                            it is not set, which means tolerate the taint forever (do not evict). Zero and
                            negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: |-
                            Value is the taint value the toleration matches to.
                            If the operator is Exists, the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              namespaces:
                description: |-
                  Namespaces are the only ones that Warren watches and writes to. Empty
                  means all. Registrations of one API server must not share a namespace.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 100
                type: array
                x-kubernetes-list-type: set
              suspend:
                description: |-
                  Suspend stops every write to the cluster, and to providers for it.
                  Whatever is running keeps running.
                type: boolean
            type: object
          status:
            description: MemberClusterStatus is what the owning replica last saw.
            properties:
              clusterID:
                description: ClusterID is the UID of the cluster's kube-system namespace.
                type: string
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              epoch:
                description: Epoch grows each time the cluster is claimed.
                format: int32
                type: integer
              features:
                description: Features says which features run in the cluster, and
                  why the others do not.
                items:
                  description: FeatureStatus is the state of one feature in one cluster.
                  properties:
                    message:
                      description: Message gives the cause and the remedy when the
                        feature is not running.
                      type: string
                    name:
                      type: string
                    state:
                      description: State is Running, CRDMissing, ForeignCRD, Forbidden,
                        Disabled or Failed.
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              formerClusterID:
                description: |-
                  FormerClusterID is the first cluster that the kubeconfig led to, while it leads
                  to another. The registration's age then counts from IdentifiedAt.
                type: string
              identifiedAt:
                description: |-
                  IdentifiedAt is when ClusterID was first read. It orders registrations
                  that were created within the same second.
                format: date-time
                type: string
              kubernetesVersion:
                description: KubernetesVersion is the API server's version.
                type: string
              namespaces:
                description: |-
                  Namespaces are those that are served, once the hub's own limits are
                  applied to the spec's. Empty means all.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              owner:
                description: Owner is the name of the replica that works on this cluster.
                type: string
              secretVersion:
                description: |-
                  SecretVersion is the resource version of the Secret that the Ready
                  condition is about.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
