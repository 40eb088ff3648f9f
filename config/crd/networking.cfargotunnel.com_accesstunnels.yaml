---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
    warren.dev/content-hash: "e890f0286768415895e00fd290b984b25f25033c"
    warren.dev/version: v0.1.0
  labels:
    app.kubernetes.io/part-of: warren
  name: accesstunnels.networking.cfargotunnel.com
spec:
  group: networking.cfargotunnel.com
  names:
    kind: AccessTunnel
    listKind: AccessTunnelList
    plural: accesstunnels
    singular: accesstunnel
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .target.fqdn
      name: Target
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          AccessTunnel is the client end of a tunnel: it offers a TCP service that is
          published through Cloudflare as a Service in this cluster.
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
          operatorSpec:
            description: OperatorSpec exports values of this object to ConfigMaps
              and Secrets.
            properties:
              configMapExpressions:
                description: ConfigMapExpressions are written to ConfigMaps. They
                  can read self, which is the object.
                items:
                  description: DestinationExpression is a value and where to put it.
                  properties:
                    key:
                      description: Key is where a string goes. Without it, the value
                        must be a map of strings.
                      maxLength: 253
                      type: string
                    name:
                      description: Name is that of the ConfigMap or Secret, which
                        Warren creates.
                      maxLength: 253
                      type: string
                    value:
                      description: Value is a CEL expression.
                      maxLength: 2048
                      type: string
                  required:
                  - name
                  - value
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              secretExpressions:
                description: SecretExpressions are written to Secrets. They can read
                  self, and secret, which has a tunnel's token.
                items:
                  description: DestinationExpression is a value and where to put it.
                  properties:
                    key:
                      description: Key is where a string goes. Without it, the value
                        must be a map of strings.
                      maxLength: 253
                      type: string
                    name:
                      description: Name is that of the ConfigMap or Secret, which
                        Warren creates.
                      maxLength: 253
                      type: string
                    value:
                      description: Value is a CEL expression.
                      maxLength: 2048
                      type: string
                  required:
                  - name
                  - value
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
            type: object
          serviceToken:
            description: ServiceToken authenticates to Cloudflare Access, if that
              guards the target.
            properties:
              CLOUDFLARE_ACCESS_SERVICE_TOKEN_ID:
                default: CLOUDFLARE_ACCESS_SERVICE_TOKEN_ID
                description: The Secret's key for the token's client ID.
                type: string
              CLOUDFLARE_ACCESS_SERVICE_TOKEN_TOKEN:
                default: CLOUDFLARE_ACCESS_SERVICE_TOKEN_TOKEN
                description: The Secret's key for the token's client secret.
                type: string
              secretRef:
                description: SecretRef names a Secret in the AccessTunnel's namespace.
                type: string
            required:
            - secretRef
            type: object
          status:
            description: AccessTunnelStatus is the observed state of an AccessTunnel.
            properties:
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
            type: object
          target:
            description: Target is the remote service and how to offer it here.
            properties:
              fqdn:
                description: FQDN is the hostname that the service is published under.
                type: string
              image:
                description: Image replaces the cloudflared image that Warren would
                  choose.
                type: string
              protocol:
                default: tcp
                description: Protocol is what the service speaks.
                enum:
                - tcp
                - rdp
                - smb
                - ssh
                type: string
              svc:
                description: Service is the Service that clients in this cluster connect
                  to.
                properties:
                  name:
                    description: Name is the Service's name. By default it is the
                      AccessTunnel's.
                    type: string
                  port:
                    default: 8000
                    description: Port is the Service's port.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                type: object
            required:
            - fqdn
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
