---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
    warren.dev/content-hash: "b7829d0711fd583b2a2a582d546ce898f2d8af35"
    warren.dev/version: v0.1.0
  labels:
    app.kubernetes.io/part-of: warren
  name: cloudendpoints.ngrok.k8s.ngrok.com
spec:
  group: ngrok.k8s.ngrok.com
  names:
    kind: CloudEndpoint
    listKind: CloudEndpointList
    plural: cloudendpoints
    shortNames:
    - clep
    singular: cloudendpoint
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.id
      name: ID
      type: string
    - jsonPath: .spec.url
      name: URL
      type: string
    - jsonPath: .spec.bindings
      name: Bindings
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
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
        description: CloudEndpoint is an ngrok URL that ngrok's edge serves by running
          a traffic policy.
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
            description: CloudEndpointSpec says where to listen and which policy to
              run.
            properties:
              bindings:
                description: 'Bindings says who can reach the endpoint: public, internal
                  or kubernetes.'
                items:
                  pattern: ^(public|internal|kubernetes)$
                  type: string
                maxItems: 1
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
              poolingEnabled:
                description: PoolingEnabled lets the endpoint share its URL with others
                  that do the same.
                type: boolean
              trafficPolicy:
                description: |-
                  TrafficPolicy decides what happens to the traffic. It must end in an
                  action that answers or forwards.
                properties:
                  inline:
                    description: Inline is the policy itself.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  policy:
                    description: Policy is the older form of inline. Both inline and
                      targetRef win over it.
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
                - message: set only one of inline and targetRef
                  rule: '!(has(self.inline) && has(self.targetRef))'
              trafficPolicyName:
                description: |-
                  TrafficPolicyName is the older form of trafficPolicy.targetRef.name. Any
                  form of trafficPolicy wins over it.
                type: string
              url:
                description: |-
                  URL is where ngrok listens, such as tcp://1.tcp.ngrok.io:20000 or
                  https://shop.example.com. A host under .internal is private to the account.
                type: string
            required:
            - url
            type: object
          status:
            description: CloudEndpointStatus is the observed state of a CloudEndpoint.
            properties:
              accessPolicy:
                description: AccessPolicy names the AccessPolicy that is in force.
                type: string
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
              id:
                description: ID is the endpoint's ID at ngrok.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
