---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
    warren.dev/content-hash: "d6b580fe446e1660ab3b4dfb8531768de9dbc55c"
    warren.dev/version: v0.1.0
  labels:
    app.kubernetes.io/part-of: warren
  name: tunnelbindings.networking.cfargotunnel.com
spec:
  group: networking.cfargotunnel.com
  names:
    kind: TunnelBinding
    listKind: TunnelBindingList
    plural: tunnelbindings
    singular: tunnelbinding
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.hostnames
      name: FQDNs
      type: string
    - jsonPath: .status.routes[0].role
      name: Role
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.endpoints
      name: Endpoints
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: TunnelBinding publishes Services through a tunnel, each under
          a hostname.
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
          status:
            description: TunnelBindingStatus is what the subjects resolved to.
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
              endpoints:
                description: Endpoints says how many of the routes to a Service have
                  a ready endpoint, as in 1/2, for display.
                type: string
              hostnames:
                description: Hostnames joins the subjects' hostnames with commas,
                  for display.
                type: string
              routes:
                description: Routes says what came of each subject, in their order.
                items:
                  description: RouteStatus is the state of one subject.
                  properties:
                    accessPolicy:
                      description: 'AccessPolicy names the AccessPolicy that is in
                        force: the tunnel''s rule has its check.'
                      type: string
                    appliedRule:
                      description: |-
                        AppliedRule is a digest of the rule that a connector was last seen to have for it. While
                        that is still its rule, the route stays ready as changes to other rules reach the connectors.
                      type: string
                    endpointReady:
                      description: |-
                        EndpointReady says whether its Service has a ready endpoint. It is not set for other
                        targets. Ready does not depend on it, so that an application may scale to zero.
                      type: boolean
                    hostname:
                      description: Hostname is its clean form, if it is one.
                      type: string
                    message:
                      type: string
                    path:
                      type: string
                    ready:
                      description: 'Ready says that requests get as far as its Service:
                        DNS leads to the tunnel, and a connector has the rule.'
                      type: boolean
                    reason:
                      description: Reason and Message give the cause if it is not
                        ready, and otherwise why it has its Role.
                      type: string
                    role:
                      description: Role is Active or Standby, for a hostname that
                        clusters share.
                      type: string
                    subject:
                      description: Subject is the subject's name.
                      type: string
                    warning:
                      description: Warning is about something that may keep a ready
                        route from working as meant.
                      type: string
                  required:
                  - ready
                  - subject
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              services:
                description: Services lists what is served, in the order of the subjects.
                items:
                  description: ServiceInfo pairs a public hostname with its origin.
                  properties:
                    hostname:
                      description: Hostname is the public hostname.
                      type: string
                    target:
                      description: Target is the origin, written as a cloudflared
                        service.
                      type: string
                  type: object
                type: array
              tunnel:
                description: |-
                  Tunnel is the Tunnel that serves the binding. After tunnelRef changes, it
                  is the old one until the new one has taken over.
                type: string
              tunnelKind:
                description: TunnelKind is that tunnel's kind.
                type: string
            type: object
          subjects:
            description: Subjects are the Services to publish.
            items:
              description: Subject is one Service to publish. It becomes one ingress
                rule.
              properties:
                kind:
                  default: Service
                  description: Kind is the kind of object that name refers to. Only
                    Service is served.
                  type: string
                name:
                  description: |-
                    Name is a Service in the binding's namespace. It need not exist when
                    spec.target is set.
                  type: string
                spec:
                  description: SubjectSpec says which requests reach a subject, and
                    how.
                  properties:
                    caPool:
                      description: |-
                        CAPool is the key, in the tunnel's originCaPool Secret, of the CA that
                        verifies this origin.
                      type: string
                    fqdn:
                      description: |-
                        FQDN is the public hostname, which may start with "*.". By default it is
                        the subject's name under the tunnel's domain.
                      type: string
                    http2Origin:
                      default: false
                      description: HTTP2Origin speaks HTTP/2 to the origin, which
                        must use https.
                      type: boolean
                    noTlsVerify:
                      default: false
                      description: NoTLSVerify accepts any certificate from this origin.
                      type: boolean
                    originRequest:
                      description: OriginRequest has cloudflared's other options.
                        They beat the tunnel's.
                      properties:
                        access:
                          description: Access has the connector check Cloudflare Access
                            tokens.
                          properties:
                            audTag:
                              description: AudTag has the applications' audience tags.
                              items:
                                type: string
                              type: array
                            environment:
                              type: string
                            required:
                              description: Required refuses requests that have no
                                such token. It is true unless it is set to false.
                              type: boolean
                            teamName:
                              type: string
                          required:
                          - audTag
                          - teamName
                          type: object
                        bastionMode:
                          description: BastionMode lets the client choose the destination.
                          type: boolean
                        connectTimeout:
                          anyOf:
                          - type: integer
                          - type: string
                          description: ConnectTimeout bounds the TCP connection. cloudflared's
                            default is 30s.
                          x-kubernetes-int-or-string: true
                        disableChunkedEncoding:
                          description: DisableChunkedEncoding suits origins that cannot
                            read chunked requests.
                          type: boolean
                        http2Origin:
                          description: HTTP2Origin speaks HTTP/2 to an https origin.
                          type: boolean
                        httpHostHeader:
                          description: HTTPHostHeader replaces the Host header.
                          type: string
                        ipRules:
                          description: IPRules limit where the target socks-proxy
                            may connect. The first that matches decides.
                          items:
                            description: IPRule allows or denies a range of addresses.
                            properties:
                              allow:
                                type: boolean
                              ports:
                                description: Ports are all ports if empty.
                                items:
                                  format: int32
                                  maximum: 65535
                                  minimum: 1
                                  type: integer
                                type: array
                              prefix:
                                description: Prefix is like 10.0.0.0/8.
                                type: string
                            required:
                            - prefix
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        keepAliveConnections:
                          description: KeepAliveConnections is how many idle connections
                            are kept. cloudflared's default is 100.
                          format: int32
                          minimum: 0
                          type: integer
                        keepAliveTimeout:
                          anyOf:
                          - type: integer
                          - type: string
                          description: KeepAliveTimeout is how long an idle connection
                            is kept. cloudflared's default is 90s.
                          x-kubernetes-int-or-string: true
                        matchSNItoHost:
                          description: MatchSNIToHost sends the request's host as
                            the TLS server name.
                          type: boolean
                        noHappyEyeballs:
                          description: NoHappyEyeballs turns off the race between
                            IPv4 and IPv6.
                          type: boolean
                        noTLSVerify:
                          description: NoTLSVerify, unlike noTlsVerify beside this
                            block, can also be false against the tunnel's true.
                          type: boolean
                        originServerName:
                          description: OriginServerName is the name expected on the
                            origin's certificate.
                          type: string
                        tcpKeepAlive:
                          anyOf:
                          - type: integer
                          - type: string
                          description: TCPKeepAlive is the pause between keep-alive
                            packets. cloudflared's default is 30s.
                          x-kubernetes-int-or-string: true
                        tlsTimeout:
                          anyOf:
                          - type: integer
                          - type: string
                          description: TLSTimeout bounds the TLS handshake. cloudflared's
                            default is 10s.
                          x-kubernetes-int-or-string: true
                      type: object
                    path:
                      description: |-
                        Path limits the rule to request paths that contain a match of this Go
                        regular expression.
                      type: string
                    port:
                      anyOf:
                      - type: integer
                      - type: string
                      description: Port is the name or number of one of the Service's
                        ports. By default it is the first.
                      x-kubernetes-int-or-string: true
                    protocol:
                      description: |-
                        Protocol is what the Service speaks: http, https, tcp, ssh, rdp or smb.
                        By default it follows from the port.
                      type: string
                    proxyAddress:
                      default: 127.0.0.1
                      description: |-
                        ProxyAddress is the IPv4 or IPv6 address of cloudflared's local proxy for
                        protocols other than HTTP.
                      pattern: ^([0-9]{1,3}(\.[0-9]{1,3}){3}|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+(%\w+)?)$
                      type: string
                    proxyPort:
                      default: 0
                      description: ProxyPort is the port of that proxy. Zero picks
                        a free one.
                      format: int32
                      maximum: 65535
                      minimum: 0
                      type: integer
                    proxyType:
                      default: ""
                      description: ProxyType is "socks" for a SOCKS5 proxy, or empty
                        for a plain one.
                      enum:
                      - ""
                      - socks
                      type: string
                    target:
                      description: |-
                        Target is a cloudflared service, such as https://10.0.0.7:8443, to use in
                        place of the Service's address.
                      type: string
                  type: object
              required:
              - name
              type: object
            type: array
          tunnelRef:
            description: TunnelRef is the tunnel that carries their traffic.
            properties:
              disableDNSUpdates:
                description: |-
                  DisableDNSUpdates adds the ingress rules and leaves DNS to someone else.
                  Turning it on later hands the records over: they stay, and lose Warren's mark.
                type: boolean
              kind:
                description: Kind is the tunnel's kind.
                enum:
                - ClusterTunnel
                - Tunnel
                type: string
              name:
                description: Name is the name of that object, not of the tunnel at
                  Cloudflare.
                type: string
            required:
            - kind
            - name
            type: object
        required:
        - subjects
        - tunnelRef
        type: object
    served: true
    storage: true
    subresources:
      status: {}
