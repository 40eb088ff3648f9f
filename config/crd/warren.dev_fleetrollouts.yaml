---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
    warren.dev/content-hash: "3cf31c1ebef4f34c7728a4b2b1b1594499f53639"
    warren.dev/version: v0.1.0
  labels:
    app.kubernetes.io/part-of: warren
  name: fleetrollouts.warren.dev
spec:
  group: warren.dev
  names:
    categories:
    - warren
    kind: FleetRollout
    listKind: FleetRolloutList
    plural: fleetrollouts
    singular: fleetrollout
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.workload
      name: Workload
      type: string
    - jsonPath: .spec.image
      name: Image
      type: string
    - jsonPath: .status.finishedClusters
      name: Finished
      type: integer
    - jsonPath: .status.wave[?(@.progress=="Failed")].cluster
      name: Failed
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          FleetRollout is how far a new default image has come through the fleet. Warren
          writes these. Delete one to begin its rollout again with a single cluster.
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
            description: FleetRolloutSpec names an image and the pods that are to
              run it.
            properties:
              image:
                type: string
              workload:
                description: 'Workload is the sort of pod: a connector, an agent,
                  a proxy or a relay.'
                type: string
            required:
            - image
            - workload
            type: object
          status:
            description: FleetRolloutStatus is the progress of a rollout.
            properties:
              finishedClusters:
                description: FinishedClusters counts the clusters of earlier waves.
                format: int32
                type: integer
              wave:
                description: Wave has the Deployments whose turn it is to change.
                items:
                  description: RolloutDeployment is a Deployment in a spoke that takes
                    part in a wave.
                  properties:
                    cluster:
                      description: Cluster is the name of its MemberCluster.
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    progress:
                      description: Progress is Rolling, Done or Failed.
                      type: string
                    since:
                      description: Since is when it joined the wave.
                      format: date-time
                      type: string
                  required:
                  - cluster
                  - name
                  - namespace
                  - progress
                  - since
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
