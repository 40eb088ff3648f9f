---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
    warren.dev/content-hash: "ee6d04ee01963017a96b3aac0e69592bf68b3b28"
    warren.dev/version: v0.1.0
  labels:
    app.kubernetes.io/part-of: warren
  name: accesspolicies.warren.dev
spec:
  group: warren.dev
  names:
    categories:
    - warren
    kind: AccessPolicy
    listKind: AccessPolicyList
    plural: accesspolicies
    singular: accesspolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.hostnames
      name: Hostnames
      type: string
    - jsonPath: .status.protectedCount
      name: Protected
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: AccessPolicy says who may reach some hostnames. They are not
          served until it is in force.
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
            description: AccessPolicySpec says what is protected, and who may enter.
            properties:
              allow:
                description: Allow says who may enter. Matching any one entry is enough.
                  With none, nobody may.
                properties:
                  emailDomains:
                    description: EmailDomains admit everyone who signs in with an
                      address at exactly that domain.
                    items:
                      type: string
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: atomic
                  emails:
                    description: Emails are the addresses of people who may sign in.
                    items:
                      type: string
                    maxItems: 500
                    type: array
                    x-kubernetes-list-type: atomic
                  everyone:
                    description: Everyone admits anybody who signs in, as whoever.
                      Without it, ipRanges may not cover the whole internet either.
                    type: boolean
                  groups:
                    description: Groups are the names or IDs of Access groups at Cloudflare.
                    items:
                      type: string
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: atomic
                  ipRanges:
                    description: IPRanges are addresses, or ranges such as 203.0.113.0/24,
                      that enter without signing in.
                    items:
                      type: string
                    maxItems: 200
                    type: array
                    x-kubernetes-list-type: atomic
                  serviceTokens:
                    description: ServiceTokens let machines in at Cloudflare.
                    items:
                      description: 'ServiceToken is a Cloudflare Access service token:
                        one that exists, or one that Warren issues.'
                      properties:
                        duration:
                          description: Duration is how long an issued token is valid.
                            It is rotated before then. By default it is 8760h.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: write a duration such as 720h
                            rule: duration(self) > duration('0s')
                        id:
                          description: ID is that of a token which exists at Cloudflare.
                            Warren never changes such a token.
                          maxLength: 64
                          minLength: 1
                          type: string
                        name:
                          description: Name tells the policy's tokens apart.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        overlap:
                          description: Overlap is how long the previous secret keeps
                            working after a rotation.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: write a duration such as 24h
                            rule: duration(self) > duration('0s')
                        providerAccount:
                          description: ProviderAccount names the account that has
                            the token. It is needed only if the hub has several for
                            Cloudflare.
                          type: string
                        secret:
                          description: Secret has Warren issue the token, and says
                            where to put it.
                          properties:
                            clusterSelector:
                              description: ClusterSelector selects MemberClusters
                                by their labels on the hub. All of them get the same
                                token. An empty selector selects all.
                              properties:
                                matchExpressions:
                                  description: matchExpressions is a list of label
                                    selector requirements. The requirements are ANDed.
                                  items:
                                    description: |-
                                      A label selector requirement is a selector that contains values, a key, and an operator that
                                      relates the key and values.
                                    properties:
                                      key:
                                        description: key is the label key that the
                                          selector applies to.
                                        type: string
                                      operator:
                                        description: |-
                                          operator represents a key's relationship to a set of values.
                                          Valid operators are In, NotIn, Exists and DoesNotExist.
                                        type: string
                                      values:
                                        description: |-
                                          values is an array of string values. If the operator is In or NotIn,
                                          the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                          the values array must be empty. This array is replaced during a strategic
                                          merge patch.
                                        items:
                                          type: string
                                        type: array
                                        x-kubernetes-list-type: atomic
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                  x-kubernetes-list-type: atomic
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: |-
                                    matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                    map is equivalent to an element of matchExpressions, whose key field is "key", the
                                    operator is "In", and the values array contains only "value". The requirements are ANDed.
                                  type: object
                              type: object
                              x-kubernetes-map-type: atomic
                            name:
                              description: Name is the Secret's.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            namespace:
                              description: Namespace must exist in those clusters.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - clusterSelector
                          - name
                          - namespace
                          type: object
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: set either id or secret
                        rule: has(self.id) != has(self.secret)
                    maxItems: 50
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              cloudflare:
                description: Cloudflare has the settings that only Cloudflare Access
                  has.
                properties:
                  application:
                    description: |-
                      Application is the name or ID of an application that someone else made, to use in place of Warren's own. Warren never
                      changes it, so at Cloudflare its policies count and allow does not. A hostname that it does not cover is not served.
                    maxLength: 350
                    type: string
                  hostnamesPerApplication:
                    description: |-
                      HostnamesPerApplication is how many hostnames Warren puts into one application, where they share a sign-in.
                      By default it is 50, the most that Cloudflare allows. Lowering it moves no hostname.
                    format: int32
                    maximum: 50
                    minimum: 1
                    type: integer
                type: object
              exemptPaths:
                description: ExemptPaths are open to everybody, for health checks
                  and webhooks. /healthz is that path alone, and /hooks/* all below
                  /hooks/.
                items:
                  maxLength: 200
                  type: string
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              hostnames:
                description: |-
                  Hostnames are always protected, whoever publishes them with a hub's credential. *.example.com covers every depth.
                  The policy with the most specific match wins, and a tie serves nothing. A published name that
                  is taken off this list stays protected until it is listed in unprotect.
                items:
                  maxLength: 300
                  pattern: ^\s*(\*\.)?[^\s*/:,;@]+\s*$
                  type: string
                maxItems: 1000
                type: array
                x-kubernetes-list-type: atomic
              identityProviders:
                description: IdentityProviders are the names or IDs of the Cloudflare
                  account's login methods that people may use. By default they may
                  use all.
                items:
                  type: string
                maxItems: 50
                type: array
                x-kubernetes-list-type: atomic
              ngrok:
                description: Ngrok says how people sign in at ngrok.
                properties:
                  oauth:
                    description: OAuth signs people in with a provider that ngrok
                      knows.
                    properties:
                      clientID:
                        description: ClientID is that of your own OAuth application.
                          Without it, ngrok's is used.
                        type: string
                      clientSecret:
                        description: ClientSecret is that application's secret.
                        properties:
                          name:
                            minLength: 1
                            type: string
                          vault:
                            minLength: 1
                            type: string
                        required:
                        - name
                        - vault
                        type: object
                      provider:
                        description: Provider is ngrok's name for it, such as google,
                          github or microsoft.
                        minLength: 1
                        type: string
                      scopes:
                        description: Scopes are asked for in addition to the usual
                          ones.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                    required:
                    - provider
                    type: object
                    x-kubernetes-validations:
                    - message: set both clientID and clientSecret, or neither
                      rule: has(self.clientID) == has(self.clientSecret)
                  openIDConnect:
                    description: OpenIDConnect signs people in with any OpenID provider.
                    properties:
                      clientID:
                        description: ClientID is that of your application at the provider.
                        minLength: 1
                        type: string
                      clientSecret:
                        description: ClientSecret is that application's secret.
                        properties:
                          name:
                            minLength: 1
                            type: string
                          vault:
                            minLength: 1
                            type: string
                        required:
                        - name
                        - vault
                        type: object
                      issuerURL:
                        description: IssuerURL is the provider's.
                        minLength: 1
                        type: string
                      scopes:
                        description: Scopes are asked for in addition to the usual
                          ones.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: atomic
                    required:
                    - clientID
                    - clientSecret
                    - issuerURL
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set either oauth or openIDConnect
                  rule: '!(has(self.oauth) && has(self.openIDConnect))'
              sessionDuration:
                description: SessionDuration is how long a sign-in lasts, from 1m
                  to 730h. By default it is 24h.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: write a duration from 1m to 730h
                  rule: duration(self) >= duration('1m') && duration(self) <= duration('730h')
              unprotect:
                description: |-
                  Unprotect releases names that this policy, or one that was deleted, still protects although nothing asks for that any more.
                  It has no effect on a name that hostnames or an annotation covers.
                items:
                  maxLength: 300
                  pattern: ^\s*(\*\.)?[^\s*/:,;@]+\s*$
                  type: string
                maxItems: 1000
                type: array
                x-kubernetes-list-type: atomic
            type: object
          status:
            description: AccessPolicyStatus says what a policy protects, and what
              has been made for it.
            properties:
              cloudflare:
                description: Cloudflare has an entry for each account in which the
                  policy has hostnames.
                items:
                  description: CloudflareAccessStatus is what a policy has in one
                    Cloudflare account.
                  properties:
                    accountID:
                      type: string
                    applications:
                      description: Applications are those that sign people in. A hostname
                        is served only once it is listed here.
                      items:
                        description: AccessApplication is an application at Cloudflare
                          Access.
                        properties:
                          aud:
                            description: AUD is the audience of its tokens, which
                              connectors check.
                            type: string
                          hostnames:
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                          id:
                            type: string
                        required:
                        - aud
                        - hostnames
                        - id
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    observedGeneration:
                      description: ObservedGeneration is the generation of the policy
                        that this entry is about.
                      format: int64
                      type: integer
                    problems:
                      description: Problems are what has gone wrong in the account.
                      items:
                        description: AccessProblem is a failure, with the hostnames
                          that it concerns, if only some.
                        properties:
                          hostnames:
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                          message:
                            description: Message gives the cause and the remedy.
                            type: string
                          reason:
                            type: string
                          stalled:
                            description: Stalled says that only an administrator can
                              end the failure.
                            type: boolean
                        required:
                        - message
                        - reason
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    providerAccount:
                      description: ProviderAccount is the one whose credential is
                        used.
                      type: string
                    teamName:
                      description: TeamName is the first label of the account's TEAM.cloudflareaccess.com.
                      type: string
                  required:
                  - accountID
                  - providerAccount
                  type: object
                type: array
                x-kubernetes-list-type: atomic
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
              protected:
                description: Protected lists the first 1000 of them.
                items:
                  description: ProtectedName is a published hostname or URL.
                  properties:
                    clusters:
                      description: Clusters are those that publish it.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      type: string
                    retained:
                      description: Retained says that nothing asks for the policy
                        any more, and that the name stays protected until it is unprotected.
                      type: boolean
                  required:
                  - clusters
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              protectedCount:
                description: ProtectedCount counts the published hostnames and URLs
                  that are under the policy.
                format: int32
                type: integer
              serviceTokens:
                description: ServiceTokens has an entry for each token that Warren
                  issues.
                items:
                  description: ServiceTokenStatus is a service token that Warren issues.
                  properties:
                    accountID:
                      type: string
                    clientID:
                      description: ClientID is what a machine sends beside the secret.
                      type: string
                    expiresAt:
                      description: ExpiresAt is when the token stops working, unless
                        it is rotated.
                      format: date-time
                      type: string
                    id:
                      description: ID is the token's at Cloudflare. The policy admits
                        the token from when this is set.
                      type: string
                    name:
                      description: Name is as in the spec.
                      type: string
                    problem:
                      description: Problem is why the token is not issued, rotated
                        or delivered.
                      properties:
                        hostnames:
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        message:
                          description: Message gives the cause and the remedy.
                          type: string
                        reason:
                          type: string
                        stalled:
                          description: Stalled says that only an administrator can
                            end the failure.
                          type: boolean
                      required:
                      - message
                      - reason
                      type: object
                    providerAccount:
                      description: ProviderAccount and AccountID say where the token
                        is.
                      type: string
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        type: object
        x-kubernetes-validations:
        - message: the name has at most 63 characters
          rule: size(self.metadata.name) <= 63
        - message: the name none is reserved
          rule: self.metadata.name != 'none'
    served: true
    storage: true
    subresources:
      status: {}
