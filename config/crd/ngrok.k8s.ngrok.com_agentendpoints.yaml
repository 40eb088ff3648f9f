---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
    warren.dev/content-hash: "1a096f88de67d55af02cfc6e7399c579454b5235"
    warren.dev/version: v0.1.0
  labels:
    app.kubernetes.io/part-of: warren
  name: agentendpoints.ngrok.k8s.ngrok.com
spec:
  group: ngrok.k8s.ngrok.com
  names:
    kind: AgentEndpoint
    listKind: AgentEndpointList
    plural: agentendpoints
    shortNames:
    - aep
    singular: agentendpoint
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.url
      name: URL
      type: string
    - jsonPath: .spec.upstream.url
      name: Upstream URL
      type: string
    - jsonPath: .spec.bindings
      name: Bindings
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          AgentEndpoint is an ngrok URL that an agent in this cluster serves by
          forwarding to an upstream.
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
            description: AgentEndpointSpec says where to listen and where to forward.
            properties:
              bindings:
                description: 'Bindings says who can reach the endpoint: public, internal
                  or kubernetes.'
                items:
                  pattern: ^(public|internal|kubernetes)$
                  type: string
                maxItems: 1
                type: array
              clientCertificateRefs:
                description: |-
                  ClientCertificateRefs names Secrets, each with tls.crt and tls.key, that
                  the agent identifies itself with to the upstream.
                items:
                  description: ClientCertificateRef points at a Secret with tls.crt
                    and tls.key.
                  properties:
                    name:
                      description: Name is the Secret's name.
                      type: string
                    namespace:
                      description: |-
                        Namespace is kept for objects from older releases of ngrok-operator. Any
                        but the endpoint's own is refused.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              description:
                default: Created by the ngrok-operator
                description: Description is shown beside the endpoint in ngrok's dashboard.
                type: string
              metadata:
                default: '{"owned-by":"ngrok-operator"}'
                description: |-
                  Metadata is stored with the endpoint at ngrok. It is either a map of
                  strings or a string that holds JSON.
                x-kubernetes-preserve-unknown-fields: true
              operatorSpec:
                description: OperatorSpec exports values of this object to ConfigMaps
                  and Secrets.
                properties:
                  configMapExpressions:
                    description: ConfigMapExpressions are written to ConfigMaps. They
                      can read self, which is the object.
                    items:
                      description: DestinationExpression is a value and where to put
                        it.
                      properties:
                        key:
                          description: Key is where a string goes. Without it, the
                            value must be a map of strings.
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
                    description: SecretExpressions are written to Secrets. They can
                      read self, and secret, which has a tunnel's token.
                    items:
                      description: DestinationExpression is a value and where to put
                        it.
                      properties:
                        key:
                          description: Key is where a string goes. Without it, the
                            value must be a map of strings.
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
              tlsTermination:
                description: TLSTermination ends TLS at the agent, so that ngrok never
                  sees plaintext.
                properties:
                  mutualTLS:
                    description: MutualTLS makes the agent check clients' certificates.
                    properties:
                      clientCAsRef:
                        description: ClientCAsRef names the Secret whose ca.crt holds
                          the trusted authorities.
                        properties:
                          name:
                            description: Name is the object's name.
                            type: string
                        required:
                        - name
                        type: object
                      mode:
                        default: require
                        description: |-
                          Mode is "require" to turn away clients without a certificate, or "request"
                          to verify one only when it is offered.
                        enum:
                        - require
                        - request
                        type: string
                    required:
                    - clientCAsRef
                    type: object
                  serverCertificateRef:
                    description: ServerCertificateRef names the Secret whose tls.crt
                      and tls.key the agent serves.
                    properties:
                      name:
                        description: Name is the object's name.
                        type: string
                    required:
                    - name
                    type: object
                required:
                - serverCertificateRef
                type: object
              trafficPolicy:
                description: TrafficPolicy runs at ngrok's edge, before traffic reaches
                  the agent.
                properties:
                  inline:
                    description: Inline is the policy itself.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  targetRef:
                    description: TargetRef names an NgrokTrafficPolicy.
                    properties:
                      name:
                        description: Name is the object's name.
                        type: string
                    required:
                    - name
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set exactly one of inline and targetRef
                  rule: has(self.inline) != has(self.targetRef)
              upstream:
                description: Upstream is where the agent sends the traffic.
                properties:
                  protocol:
                    description: Protocol is the HTTP version that the upstream speaks.
                      Unset means http1.
                    enum:
                    - http1
                    - http2
                    type: string
                  proxyProtocolVersion:
                    description: |-
                      ProxyProtocolVersion opens each connection with a PROXY protocol header of
                      this version.
                    enum:
                    - "1"
                    - "2"
                    type: string
                  url:
                    description: URL is the address that the agent dials, such as
                      tcp://db.shop:5432.
                    type: string
                  verifyTLS:
                    description: |-
                      VerifyTLS makes the agent check the certificate of an https:// or tls://
                      upstream. Without it any certificate is accepted, as by ngrok-operator.
                    properties:
                      caRef:
                        description: |-
                          CAsRef names the Secret whose ca.crt holds the trusted authorities. By
                          default they are the public ones.
                        properties:
                          name:
                            description: Name is the object's name.
                            type: string
                        required:
                        - name
                        type: object
                      serverName:
                        description: ServerName is the name to ask for and expect.
                          By default it is the upstream's host.
                        type: string
                    type: object
                required:
                - url
                type: object
              url:
                description: |-
                  URL is where ngrok listens, such as tcp://1.tcp.ngrok.io:20000 or
                  https://shop.example.com. A host under .internal is private to the account.
                type: string
            required:
            - upstream
            - url
            type: object
            x-kubernetes-validations:
            - message: tlsTermination needs a url that starts with tls://
              rule: '!has(self.tlsTermination) || self.url.startsWith(''tls://'')'
          status:
            description: AgentEndpointStatus is the observed state of an AgentEndpoint.
            properties:
              accessPolicy:
                description: AccessPolicy names the AccessPolicy that is in force.
                type: string
              admitted:
                description: |-
                  Admitted is what agents serve: the latest spec that the hub accepted, with
                  its policy resolved. Without it the endpoint is not served.
                properties:
                  agent:
                    description: Agent names the Deployment, in the same namespace,
                      that serves the endpoint.
                    type: string
                  binding:
                    description: Binding is public, internal or kubernetes. By default
                      ngrok infers it.
                    type: string
                  clientCertificateRefs:
                    description: ClientCertificateRefs names the Secrets that the
                      agent identifies itself with to the upstream.
                    items:
                      description: ObjectRef points at an object in the same namespace.
                      properties:
                        name:
                          description: Name is the object's name.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  description:
                    description: Description is shown beside the endpoint in ngrok's
                      dashboard.
                    type: string
                  metadata:
                    description: Metadata is stored with the endpoint at ngrok.
                    type: string
                  shared:
                    description: Shared says that other clusters serve the URL too,
                      so that it must be pooled.
                    type: boolean
                  tlsTermination:
                    description: TLSTermination ends TLS at the agent.
                    properties:
                      mutualTLS:
                        description: MutualTLS makes the agent check clients' certificates.
                        properties:
                          clientCAsRef:
                            description: ClientCAsRef names the Secret whose ca.crt
                              holds the trusted authorities.
                            properties:
                              name:
                                description: Name is the object's name.
                                type: string
                            required:
                            - name
                            type: object
                          mode:
                            default: require
                            description: |-
                              Mode is "require" to turn away clients without a certificate, or "request"
                              to verify one only when it is offered.
                            enum:
                            - require
                            - request
                            type: string
                        required:
                        - clientCAsRef
                        type: object
                      serverCertificateRef:
                        description: ServerCertificateRef names the Secret whose tls.crt
                          and tls.key the agent serves.
                        properties:
                          name:
                            description: Name is the object's name.
                            type: string
                        required:
                        - name
                        type: object
                    required:
                    - serverCertificateRef
                    type: object
                  trafficPolicy:
                    description: TrafficPolicy is the whole policy as JSON, or empty
                      for none.
                    type: string
                  uid:
                    description: UID is that of the AgentEndpoint that was admitted.
                      A copy has another, and is not served.
                    type: string
                  upstream:
                    description: Upstream is where the agent sends the traffic.
                    properties:
                      protocol:
                        description: Protocol is the HTTP version that the upstream
                          speaks. Unset means http1.
                        enum:
                        - http1
                        - http2
                        type: string
                      proxyProtocolVersion:
                        description: |-
                          ProxyProtocolVersion opens each connection with a PROXY protocol header of
                          this version.
                        enum:
                        - "1"
                        - "2"
                        type: string
                      url:
                        description: URL is the address that the agent dials, such
                          as tcp://db.shop:5432.
                        type: string
                      verifyTLS:
                        description: |-
                          VerifyTLS makes the agent check the certificate of an https:// or tls://
                          upstream. Without it any certificate is accepted, as by ngrok-operator.
                        properties:
                          caRef:
                            description: |-
                              CAsRef names the Secret whose ca.crt holds the trusted authorities. By
                              default they are the public ones.
                            properties:
                              name:
                                description: Name is the object's name.
                                type: string
                            required:
                            - name
                            type: object
                          serverName:
                            description: ServerName is the name to ask for and expect.
                              By default it is the upstream's host.
                            type: string
                        type: object
                    required:
                    - url
                    type: object
                  url:
                    description: URL is where ngrok listens.
                    type: string
                  whileReady:
                    description: WhileReady names a Service. The endpoint is offline
                      while that has no ready endpoint.
                    type: string
                required:
                - agent
                - uid
                - upstream
                - url
                type: object
              assignedURL:
                description: AssignedURL is the URL that ngrok gave the endpoint.
                type: string
              conditions:
                description: Conditions holds Ready and the conditions that it sums
                  up.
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
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              domainRef:
                description: DomainRef is the Domain that reserves the endpoint's
                  host, if it needs one.
                nullable: true
                properties:
                  name:
                    description: Name is the Domain's name.
                    type: string
                  namespace:
                    description: Namespace is the Domain's namespace. By default it
                      is the endpoint's.
                    type: string
                required:
                - name
                type: object
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              trafficPolicy:
                description: TrafficPolicy is "none", "inline" or the name of the
                  referenced policy.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
