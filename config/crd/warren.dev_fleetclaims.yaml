---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
    warren.dev/content-hash: "b498bf4876d30669d4c45b594f76c18c8c0b1b0f"
    warren.dev/version: v0.1.0
  labels:
    app.kubernetes.io/part-of: warren
  name: fleetclaims.warren.dev
spec:
  group: warren.dev
  names:
    categories:
    - warren
    kind: FleetClaim
    listKind: FleetClaimList
    plural: fleetclaims
    singular: fleetclaim
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .spec.name
      name: Claimed
      type: string
    - jsonPath: .status.serving.cluster
      name: Cluster
      type: string
    - jsonPath: .status.serving.kind
      name: Kind
      type: string
    - jsonPath: .status.serving.namespace
      name: Namespace
      type: string
    - jsonPath: .status.serving.name
      name: Object
      type: string
    - jsonPath: .status.standby
      name: Standby
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          FleetClaim says who in the fleet holds one name at a provider. Warren writes
          these; `warren cluster release` frees those of a cluster that is gone.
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
            description: FleetClaimSpec is a name and its holders.
            properties:
              active:
                description: Active is the ID of the tunnel that a shared hostname
                  is to point at.
                type: string
              created:
                description: Created says that Warren made the thing, or is about
                  to, and so may delete it.
                type: boolean
              derivedRules:
                description: DerivedRules are those that Warren added to them for
                  AccessPolicies.
                items:
                  description: |-
                    DerivedRule is a rule of a tunnel that no binding asks for, and that Warren adds for
                    an AccessPolicy: it opens an exempt path, or keeps a broader rule from serving a protected name.
                  properties:
                    accessPolicy:
                      description: AccessPolicy is set on a rule that keeps a broader
                        one from serving the name.
                      properties:
                        name:
                          description: Name is the policy's.
                          type: string
                        pattern:
                          description: Pattern is the entry of the policy's hostnames
                            that covered the name. It is empty if an annotation asked
                            for the policy.
                          type: string
                        retained:
                          description: Retained says that the pattern has gone since,
                            or that this object has no such annotation.
                          type: boolean
                      required:
                      - name
                      type: object
                    digest:
                      description: Digest stands for the whole rule.
                      type: string
                    hostname:
                      type: string
                  required:
                  - digest
                  - hostname
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              finished:
                description: Finished is set only on a claim of type Rollout, which
                  Warren turns into a FleetRollout.
                format: int32
                type: integer
              holders:
                description: |-
                  Holders has one entry, unless all of them share the name. The first
                  writes to the provider. With none, the name is free.
                items:
                  description: ClaimHolder is an object in a spoke.
                  properties:
                    accessPolicy:
                      description: AccessPolicy is the one that the holder's URL is
                        under. A tunnel has this on each of its rules instead.
                      properties:
                        name:
                          description: Name is the policy's.
                          type: string
                        pattern:
                          description: Pattern is the entry of the policy's hostnames
                            that covered the name. It is empty if an annotation asked
                            for the policy.
                          type: string
                        retained:
                          description: Retained says that the pattern has gone since,
                            or that this object has no such annotation.
                          type: boolean
                      required:
                      - name
                      type: object
                    account:
                      description: Account is the ProviderAccount that the holder
                        uses, unless it has a credential of its own.
                      type: string
                    candidate:
                      description: Candidate is the priority and health of the holder's
                        tunnel, for a shared hostname.
                      properties:
                        accessPolicy:
                          description: AccessPolicy is the one that the hostname is
                            under in this tunnel.
                          properties:
                            name:
                              description: Name is the policy's.
                              type: string
                            pattern:
                              description: Pattern is the entry of the policy's hostnames
                                that covered the name. It is empty if an annotation
                                asked for the policy.
                              type: string
                            retained:
                              description: Retained says that the pattern has gone
                                since, or that this object has no such annotation.
                              type: boolean
                          required:
                          - name
                          type: object
                        connected:
                          description: Connected is what Cloudflare has said of the
                            tunnel since ConnectedAsOf.
                          type: boolean
                        connectedAsOf:
                          format: date-time
                          type: string
                        failed:
                          description: Failed says that the tunnel was healthy and
                            is not now.
                          type: boolean
                        leaving:
                          description: Leaving says that the holder no longer wants
                            the hostname.
                          type: boolean
                        priority:
                          description: Priority is lowest for the preferred one.
                          format: int32
                          type: integer
                        ready:
                          description: Ready says that their Services had a ready
                            endpoint when the hub last saw the cluster.
                          type: boolean
                        routed:
                          description: Routed says that the tunnel has the hostname's
                            rules, with that policy's check.
                          type: boolean
                        steadyAt:
                          description: SteadyAt is when the tunnel may take the hostname
                            back, having recovered.
                          format: date-time
                          type: string
                        tunnelID:
                          type: string
                      required:
                      - priority
                      - tunnelID
                      type: object
                    cluster:
                      description: Cluster is the name of its MemberCluster.
                      type: string
                    clusterID:
                      description: ClusterID is the UID of that cluster's kube-system
                        namespace.
                      type: string
                    fleetGateway:
                      description: FleetGateway is the one that the holder was made
                        for, if any. The holder loses its grants when that stops selecting
                        the cluster.
                      type: string
                    keyDigest:
                      description: KeyDigest stands for the API key with which the
                        thing was last found, where an account has no ID.
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    onBehalfOf:
                      description: OnBehalfOf is the namespace whose grants count
                        for a FleetGateway's holder. A tunnel has this on each of
                        its rules instead.
                      type: string
                    progress:
                      description: Progress is set only on a claim of type Rollout,
                        which Warren turns into a FleetRollout.
                      type: string
                    releaseAt:
                      description: |-
                        ReleaseAt is when the reservation of the address or domain is deleted at the provider. It is
                        set once the holder stops using it, and cleared if the holder returns.
                      format: date-time
                      type: string
                    resourceID:
                      description: ResourceID is the provider's ID of the cloud endpoint
                        or authtoken with which the holder serves the name.
                      type: string
                    shared:
                      description: Shared lets the holder share the name with others
                        that have this set too.
                      type: boolean
                    since:
                      description: Since is when the holder took the claim, or began
                        to create what the claim is for.
                      format: date-time
                      type: string
                    withdrawAt:
                      description: WithdrawAt is when the holder stops being served,
                        having lost its grant. A tunnel has this time on each of its
                        rules instead.
                      format: date-time
                      type: string
                  required:
                  - cluster
                  - clusterID
                  - kind
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              movedAt:
                description: MovedAt is when Active or the first holder last changed.
                format: date-time
                type: string
              name:
                type: string
              providerID:
                description: ProviderID is the provider's ID of the thing, where the
                  name is not that.
                type: string
              released:
                description: |-
                  Released are former holders whose mark may still be on the name at the
                  provider. The next holder may replace such a mark.
                items:
                  description: ClaimHolder is an object in a spoke.
                  properties:
                    accessPolicy:
                      description: AccessPolicy is the one that the holder's URL is
                        under. A tunnel has this on each of its rules instead.
                      properties:
                        name:
                          description: Name is the policy's.
                          type: string
                        pattern:
                          description: Pattern is the entry of the policy's hostnames
                            that covered the name. It is empty if an annotation asked
                            for the policy.
                          type: string
                        retained:
                          description: Retained says that the pattern has gone since,
                            or that this object has no such annotation.
                          type: boolean
                      required:
                      - name
                      type: object
                    account:
                      description: Account is the ProviderAccount that the holder
                        uses, unless it has a credential of its own.
                      type: string
                    candidate:
                      description: Candidate is the priority and health of the holder's
                        tunnel, for a shared hostname.
                      properties:
                        accessPolicy:
                          description: AccessPolicy is the one that the hostname is
                            under in this tunnel.
                          properties:
                            name:
                              description: Name is the policy's.
                              type: string
                            pattern:
                              description: Pattern is the entry of the policy's hostnames
                                that covered the name. It is empty if an annotation
                                asked for the policy.
                              type: string
                            retained:
                              description: Retained says that the pattern has gone
                                since, or that this object has no such annotation.
                              type: boolean
                          required:
                          - name
                          type: object
                        connected:
                          description: Connected is what Cloudflare has said of the
                            tunnel since ConnectedAsOf.
                          type: boolean
                        connectedAsOf:
                          format: date-time
                          type: string
                        failed:
                          description: Failed says that the tunnel was healthy and
                            is not now.
                          type: boolean
                        leaving:
                          description: Leaving says that the holder no longer wants
                            the hostname.
                          type: boolean
                        priority:
                          description: Priority is lowest for the preferred one.
                          format: int32
                          type: integer
                        ready:
                          description: Ready says that their Services had a ready
                            endpoint when the hub last saw the cluster.
                          type: boolean
                        routed:
                          description: Routed says that the tunnel has the hostname's
                            rules, with that policy's check.
                          type: boolean
                        steadyAt:
                          description: SteadyAt is when the tunnel may take the hostname
                            back, having recovered.
                          format: date-time
                          type: string
                        tunnelID:
                          type: string
                      required:
                      - priority
                      - tunnelID
                      type: object
                    cluster:
                      description: Cluster is the name of its MemberCluster.
                      type: string
                    clusterID:
                      description: ClusterID is the UID of that cluster's kube-system
                        namespace.
                      type: string
                    fleetGateway:
                      description: FleetGateway is the one that the holder was made
                        for, if any. The holder loses its grants when that stops selecting
                        the cluster.
                      type: string
                    keyDigest:
                      description: KeyDigest stands for the API key with which the
                        thing was last found, where an account has no ID.
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    onBehalfOf:
                      description: OnBehalfOf is the namespace whose grants count
                        for a FleetGateway's holder. A tunnel has this on each of
                        its rules instead.
                      type: string
                    progress:
                      description: Progress is set only on a claim of type Rollout,
                        which Warren turns into a FleetRollout.
                      type: string
                    releaseAt:
                      description: |-
                        ReleaseAt is when the reservation of the address or domain is deleted at the provider. It is
                        set once the holder stops using it, and cleared if the holder returns.
                      format: date-time
                      type: string
                    resourceID:
                      description: ResourceID is the provider's ID of the cloud endpoint
                        or authtoken with which the holder serves the name.
                      type: string
                    shared:
                      description: Shared lets the holder share the name with others
                        that have this set too.
                      type: boolean
                    since:
                      description: Since is when the holder took the claim, or began
                        to create what the claim is for.
                      format: date-time
                      type: string
                    withdrawAt:
                      description: WithdrawAt is when the holder stops being served,
                        having lost its grant. A tunnel has this time on each of its
                        rules instead.
                      format: date-time
                      type: string
                  required:
                  - cluster
                  - clusterID
                  - kind
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              rules:
                description: Rules are those that Warren wrote to a tunnel.
                items:
                  description: ClaimedRule identifies a rule of a tunnel. The catch-all
                    has no hostname.
                  properties:
                    accessPolicy:
                      description: AccessPolicy is the one that the rule's hostname
                        is under, and AUD that of the application which Warren last
                        had the rule check for it.
                      properties:
                        name:
                          description: Name is the policy's.
                          type: string
                        pattern:
                          description: Pattern is the entry of the policy's hostnames
                            that covered the name. It is empty if an annotation asked
                            for the policy.
                          type: string
                        retained:
                          description: Retained says that the pattern has gone since,
                            or that this object has no such annotation.
                          type: boolean
                      required:
                      - name
                      type: object
                    aud:
                      type: string
                    hostname:
                      type: string
                    inheritsAccess:
                      description: |-
                        InheritsAccess and InheritsIPRules say that the rule takes those settings from its tunnel's object.
                        They are set only on an existing tunnel, whose own settings are someone else's.
                      type: boolean
                    inheritsIPRules:
                      type: boolean
                    keptTarget:
                      description: KeptTarget is a digest of the rule's backend when
                        the rule was first kept without allowTargets. The rule is
                        removed if its backend changes.
                      type: string
                    namespace:
                      description: Namespace is that of the rule's binding.
                      type: string
                    onBehalfOf:
                      description: OnBehalfOf is the namespace whose Ingress or route
                        asks for the rule, if the tunnel is a FleetGateway's.
                      type: string
                    pathDigest:
                      description: PathDigest stands for the rule's path, if it has
                        one.
                      type: string
                    recordId:
                      description: RecordID is the ID of the hostname's DNS record,
                        by which Warren asks whether the record has gone.
                      type: string
                    withdrawAt:
                      description: WithdrawAt is when the rule is removed, having
                        lost its grant.
                      format: date-time
                      type: string
                    withinNamespace:
                      description: |-
                        WithinNamespace says that the rule was admitted only because it leads to a Service of that
                        namespace. The rule is removed if that Service is turned into a way out, such as an ExternalName.
                      type: boolean
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              scope:
                description: Scope is the zone or account in which the name is unique,
                  by an ID that the provider confirmed.
                type: string
              takenOverBy:
                description: |-
                  TakenOverBy is the mark of an object or hub that has been seen to have taken a tunnel over.
                  While it is set, the holder changes nothing at Cloudflare, whatever a later listing shows or lacks.
                type: string
              type:
                description: ClaimType says what sort of name is claimed.
                type: string
              usedTakeOver:
                description: UsedTakeOver is the value of the holder's warren.dev/take-over-from
                  that has had its effect. The same value is not honoured twice.
                type: string
            required:
            - name
            - scope
            - type
            type: object
          status:
            description: FleetClaimStatus says who serves the name. It is written
              together with the spec, so the two always agree.
            properties:
              serving:
                description: |-
                  Serving is the holder that the name's traffic is sent to, or the first of an ngrok pool.
                  It is absent while the name is free or awaits release.
                properties:
                  cluster:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                required:
                - cluster
                - kind
                - name
                type: object
              standby:
                description: Standby has the other clusters to which a shared hostname
                  can fail over.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
