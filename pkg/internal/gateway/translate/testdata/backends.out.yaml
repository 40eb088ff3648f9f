conditions:
- observedGeneration: 1
  reason: Accepted
  status: "True"
  type: Accepted
listeners:
- attachedRoutes: 7
  conditions:
  - observedGeneration: 1
    reason: Accepted
    status: "True"
    type: Accepted
  - observedGeneration: 1
    reason: ResolvedRefs
    status: "True"
    type: ResolvedRefs
  name: web
  supportedKinds:
  - group: gateway.networking.k8s.io
    kind: HTTPRoute
  - group: gateway.networking.k8s.io
    kind: GRPCRoute
- attachedRoutes: 2
  conditions:
  - observedGeneration: 1
    reason: Accepted
    status: "True"
    type: Accepted
  - observedGeneration: 1
    reason: ResolvedRefs
    status: "True"
    type: ResolvedRefs
  name: rpc
  supportedKinds:
  - group: gateway.networking.k8s.io
    kind: HTTPRoute
  - group: gateway.networking.k8s.io
    kind: GRPCRoute
ports:
- 80
- 81
routes:
- parents:
  - conditions:
    - reason: Accepted
      status: "True"
      type: Accepted
    - message: Service shop/cart has no TCP port 82
      reason: BackendNotFound
      status: "False"
      type: ResolvedRefs
    controllerName: warren.dev/gateway-controller
    parentRef:
      name: edge
      port: 80
  route: HTTPRoute/shop/absent-port
- parents:
  - conditions:
    - reason: Accepted
      status: "True"
      type: Accepted
    - message: Service shop/gone does not exist
      reason: BackendNotFound
      status: "False"
      type: ResolvedRefs
    controllerName: warren.dev/gateway-controller
    parentRef:
      name: edge
      port: 80
  route: HTTPRoute/shop/absent-service
- parents:
  - conditions:
    - reason: Accepted
      status: "True"
      type: Accepted
    - message: Service shop/outside is of type ExternalName, which could reach past
        ReferenceGrants; give it EndpointSlices
      reason: InvalidKind
      status: "False"
      type: ResolvedRefs
    controllerName: warren.dev/gateway-controller
    parentRef:
      name: edge
      port: 80
  route: HTTPRoute/shop/external-name
- parents:
  - conditions:
    - reason: Accepted
      status: "True"
      type: Accepted
    - reason: ResolvedRefs
      status: "True"
      type: ResolvedRefs
    controllerName: warren.dev/gateway-controller
    parentRef:
      name: edge
      port: 81
  route: GRPCRoute/shop/granted-import
- parents:
  - conditions:
    - reason: Accepted
      status: "True"
      type: Accepted
    - message: port 443 of Service shop/cart speaks https; give it a BackendTLSPolicy
      reason: UnsupportedProtocol
      status: "False"
      type: ResolvedRefs
    controllerName: warren.dev/gateway-controller
    parentRef:
      name: edge
      port: 80
  route: HTTPRoute/shop/tls
- parents:
  - conditions:
    - reason: Accepted
      status: "True"
      type: Accepted
    - message: no ReferenceGrant in depot lets HTTPRoutes in shop refer to Service
        depot/audit
      reason: RefNotPermitted
      status: "False"
      type: ResolvedRefs
    controllerName: warren.dev/gateway-controller
    parentRef:
      name: edge
      port: 80
  route: HTTPRoute/shop/ungranted-mirror
- parents:
  - conditions:
    - reason: Accepted
      status: "True"
      type: Accepted
    - message: no ReferenceGrant in depot lets GRPCRoutes in shop refer to Service
        depot/stock
      reason: RefNotPermitted
      status: "False"
      type: ResolvedRefs
    controllerName: warren.dev/gateway-controller
    parentRef:
      name: edge
      port: 81
  route: GRPCRoute/shop/ungranted-service
- parents:
  - conditions:
    - reason: Accepted
      status: "True"
      type: Accepted
    - message: Bucket.example.com shop/cart is neither a Service nor a ServiceImport
      reason: InvalidKind
      status: "False"
      type: ResolvedRefs
    controllerName: warren.dev/gateway-controller
    parentRef:
      name: edge
      port: 80
  route: HTTPRoute/shop/unknown-kind
- parents:
  - conditions:
    - reason: Accepted
      status: "True"
      type: Accepted
    - reason: ResolvedRefs
      status: "True"
      type: ResolvedRefs
    controllerName: warren.dev/gateway-controller
    parentRef:
      name: edge
      port: 80
  route: HTTPRoute/shop/valid
snapshot:
  listeners:
  - attachments:
    - hostnames:
      - ""
      route: 0
    - hostnames:
      - ""
      route: 1
    - hostnames:
      - ""
      route: 2
    - hostnames:
      - ""
      route: 4
    - hostnames:
      - ""
      route: 5
    - hostnames:
      - ""
      route: 7
    - hostnames:
      - ""
      route: 8
    name: web
    port: 80
  - attachments:
    - hostnames:
      - ""
      route: 3
    - hostnames:
      - ""
      route: 6
    name: rpc
    port: 81
  routes:
  - name: HTTPRoute/shop/absent-port
    rules:
    - backends:
      - weight: 1
      - target:
          namespace: shop
          port: web
          service: cart
        weight: 1
      matches:
      - prefix: /
  - name: HTTPRoute/shop/absent-service
    rules:
    - backends:
      - weight: 1
      matches:
      - prefix: /
  - name: HTTPRoute/shop/external-name
    rules:
    - backends:
      - weight: 1
      matches:
      - prefix: /
  - name: GRPCRoute/shop/granted-import
    rules:
    - backends:
      - target:
          h2c: true
          import: stock
          namespace: depot
          port: rpc
          service: derived-abc
        weight: 1
      matches:
      - prefix: /
  - name: HTTPRoute/shop/tls
    rules:
    - backends:
      - weight: 1
      matches:
      - prefix: /
  - name: HTTPRoute/shop/ungranted-mirror
    rules:
    - backends:
      - target:
          namespace: shop
          port: web
          service: cart
        weight: 1
      matches:
      - prefix: /
  - name: GRPCRoute/shop/ungranted-service
    rules:
    - backends:
      - weight: 1
      matches:
      - prefix: /
  - name: HTTPRoute/shop/unknown-kind
    rules:
    - backends:
      - weight: 1
      matches:
      - prefix: /
  - name: HTTPRoute/shop/valid
    rules:
    - backends:
      - target:
          namespace: shop
          port: web
          service: cart
        weight: 3
      - target:
          h2c: true
          namespace: shop
          port: h2
          service: cart
        weight: 1
      - target:
          namespace: depot
          port: web
          service: stock
        weight: 1
      matches:
      - prefix: /
