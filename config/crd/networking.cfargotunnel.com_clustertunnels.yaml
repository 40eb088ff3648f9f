---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
    warren.dev/content-hash: "7a1c59003b0f7e66957ee6f96064c7891129e2bc"
    warren.dev/version: v0.1.0
  labels:
    app.kubernetes.io/part-of: warren
  name: clustertunnels.networking.cfargotunnel.com
spec:
  group: networking.cfargotunnel.com
  names:
    kind: ClusterTunnel
    listKind: ClusterTunnelList
    plural: clustertunnels
    singular: clustertunnel
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.tunnelId
      name: TunnelID
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    deprecated: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ClusterTunnel is a Cloudflare tunnel and its connectors, for the
          TunnelBindings of every namespace.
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
            description: TunnelSpec says which tunnel to use and how to run its connectors.
            properties:
              cloudflare:
                description: Cloudflare gives the zone, the account and the credentials.
                properties:
                  CLOUDFLARE_API_KEY:
                    default: CLOUDFLARE_API_KEY
                    description: The Secret's key for a global API key.
                    type: string
                  CLOUDFLARE_API_TOKEN:
                    default: CLOUDFLARE_API_TOKEN
                    description: |-
                      The Secret's key for an API token. A token takes precedence over a global
                      API key.
                    type: string
                  CLOUDFLARE_TUNNEL_CREDENTIAL_FILE:
                    default: CLOUDFLARE_TUNNEL_CREDENTIAL_FILE
                    description: |-
                      The Secret's key for the credentials.json of an existing tunnel. The file
                      takes precedence over a bare tunnel secret.
                    type: string
                  CLOUDFLARE_TUNNEL_CREDENTIAL_SECRET:
                    default: CLOUDFLARE_TUNNEL_CREDENTIAL_SECRET
                    description: The Secret's key for the secret of an existing tunnel,
                      as base64 text.
                    type: string
                  accountId:
                    description: AccountID identifies the account. It takes precedence
                      over accountName.
                    type: string
                  accountName:
                    description: AccountName identifies the account by its name.
                    type: string
                  domain:
                    description: Domain is the exact name of the zone, such as example.com.
                    type: string
                  email:
                    description: Email is the user whom the global API key belongs
                      to. A token needs none.
                    type: string
                  secret:
                    description: |-
                      Secret names the Secret with the credentials: in a Tunnel's own namespace,
                      or in the cluster resource namespace for a ClusterTunnel.
                    type: string
                required:
                - domain
                - secret
                type: object
              deployPatch:
                default: '{}'
                description: |-
                  DeployPatch is a strategic merge patch, in YAML or JSON, for the
                  connectors' Deployment.
                type: string
              existingTunnel:
                description: |-
                  ExistingTunnel picks a tunnel that was made elsewhere and outlives this
                  object. Set either this or newTunnel.
                properties:
                  id:
                    description: ID is the tunnel's UUID. It takes precedence over
                      name.
                    type: string
                  name:
                    description: Name is the tunnel's name at Cloudflare.
                    type: string
                type: object
              fallbackTarget:
                default: http_status:404
                description: FallbackTarget is the cloudflared service for requests
                  that match no binding.
                type: string
              image:
                description: Image replaces the cloudflared image that Warren would
                  choose.
                type: string
              newTunnel:
                description: |-
                  NewTunnel asks for a tunnel that is created and deleted with this object.
                  Set either this or existingTunnel.
                properties:
                  name:
                    description: Name is the tunnel's name at Cloudflare, unique within
                      the account.
                    type: string
                required:
                - name
                type: object
              noTlsVerify:
                default: false
                description: NoTLSVerify accepts any certificate from every origin
                  of the tunnel.
                type: boolean
              nodeSelectors:
                additionalProperties:
                  type: string
                description: NodeSelectors keeps the connector pods on nodes with
                  these labels.
                type: object
              originCaPool:
                description: |-
                  OriginCAPool names a Secret of CA certificates for verifying origins. Its
                  key tls.crt applies unless a subject picks another with caPool.
                type: string
              protocol:
                default: auto
                description: Protocol is the transport between the connectors and
                  Cloudflare's edge.
                enum:
                - auto
                - quic
                - http2
                type: string
              size:
                description: Size is the number of connector pods.
                format: int32
                minimum: 0
                type: integer
              tolerations:
                description: Tolerations are given to the connector pods.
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
            required:
            - cloudflare
            type: object
          status:
            description: TunnelStatus is what the spec resolved to at Cloudflare.
            properties:
              accountId:
                description: AccountID is the account that holds the tunnel.
                type: string
              conditions:
                description: Conditions holds Ready, and Stalled when only the user
                  can fix a failure.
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
              detachedHostnames:
                description: |-
                  DetachedHostnames lists hostnames whose binding went without cleaning up.
                  Their rules and records are left alone until a binding names them again.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
              tunnelId:
                description: TunnelID is the tunnel's UUID.
                type: string
              tunnelName:
                description: TunnelName is the tunnel's name at Cloudflare.
                type: string
              zoneId:
                description: ZoneID is the zone of spec.cloudflare.domain.
                type: string
            type: object
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.tunnelId
      name: TunnelID
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: |-
          ClusterTunnel is a Cloudflare tunnel and its connectors, for the
          TunnelBindings of every namespace.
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
            description: TunnelSpec says which tunnel to use and how to run its connectors.
            properties:
              cloudflare:
                description: Cloudflare gives the zone, the account and the credentials.
                properties:
                  CLOUDFLARE_API_KEY:
                    default: CLOUDFLARE_API_KEY
                    description: The Secret's key for a global API key.
                    type: string
                  CLOUDFLARE_API_TOKEN:
                    default: CLOUDFLARE_API_TOKEN
                    description: |-
                      The Secret's key for an API token. A token takes precedence over a global
                      API key.
                    type: string
                  CLOUDFLARE_TUNNEL_CREDENTIAL_FILE:
                    default: CLOUDFLARE_TUNNEL_CREDENTIAL_FILE
                    description: |-
                      The Secret's key for the credentials.json of an existing tunnel. The file
                      takes precedence over a bare tunnel secret.
                    type: string
                  CLOUDFLARE_TUNNEL_CREDENTIAL_SECRET:
                    default: CLOUDFLARE_TUNNEL_CREDENTIAL_SECRET
                    description: The Secret's key for the secret of an existing tunnel,
                      as base64 text.
                    type: string
                  accountId:
                    description: AccountID identifies the account. It takes precedence
                      over accountName.
                    type: string
                  accountName:
                    description: AccountName identifies the account by its name.
                    type: string
                  domain:
                    description: Domain is the exact name of the zone, such as example.com.
                    type: string
                  email:
                    description: Email is the user whom the global API key belongs
                      to. A token needs none.
                    type: string
                  secret:
                    description: |-
                      Secret names the Secret with the credentials: in a Tunnel's own namespace,
                      or in the cluster resource namespace for a ClusterTunnel.
                    type: string
                required:
                - domain
                - secret
                type: object
              deployPatch:
                default: '{}'
                description: |-
                  DeployPatch is a strategic merge patch, in YAML or JSON, for the
                  connectors' Deployment.
                type: string
              existingTunnel:
                description: |-
                  ExistingTunnel picks a tunnel that was made elsewhere and outlives this
                  object. Set either this or newTunnel.
                properties:
                  id:
                    description: ID is the tunnel's UUID. It takes precedence over
                      name.
                    type: string
                  name:
                    description: Name is the tunnel's name at Cloudflare.
                    type: string
                type: object
              fallbackTarget:
                default: http_status:404
                description: FallbackTarget is the cloudflared service for requests
                  that match no binding.
                type: string
              image:
                description: Image replaces the cloudflared image that Warren would
                  choose.
                type: string
              newTunnel:
                description: |-
                  NewTunnel asks for a tunnel that is created and deleted with this object.
                  Set either this or existingTunnel.
                properties:
                  name:
                    description: Name is the tunnel's name at Cloudflare, unique within
                      the account.
                    type: string
                required:
                - name
                type: object
              noTlsVerify:
                default: false
                description: NoTLSVerify accepts any certificate from every origin
                  of the tunnel.
                type: boolean
              nodeSelectors:
                additionalProperties:
                  type: string
                description: NodeSelectors keeps the connector pods on nodes with
                  these labels.
                type: object
              originCaPool:
                description: |-
                  OriginCAPool names a Secret of CA certificates for verifying origins. Its
                  key tls.crt applies unless a subject picks another with caPool.
                type: string
              protocol:
                default: auto
                description: Protocol is the transport between the connectors and
                  Cloudflare's edge.
                enum:
                - auto
                - quic
                - http2
                type: string
              size:
                description: Size is the number of connector pods.
                format: int32
                minimum: 0
                type: integer
              tolerations:
                description: Tolerations are given to the connector pods.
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
            required:
            - cloudflare
            type: object
          status:
            description: TunnelStatus is what the spec resolved to at Cloudflare.
            properties:
              accountId:
                description: AccountID is the account that holds the tunnel.
                type: string
              conditions:
                description: Conditions holds Ready, and Stalled when only the user
                  can fix a failure.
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
              detachedHostnames:
                description: |-
                  DetachedHostnames lists hostnames whose binding went without cleaning up.
                  Their rules and records are left alone until a binding names them again.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
              tunnelId:
                description: TunnelID is the tunnel's UUID.
                type: string
              tunnelName:
                description: TunnelName is the tunnel's name at Cloudflare.
                type: string
              zoneId:
                description: ZoneID is the zone of spec.cloudflare.domain.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
