conditions:
- observedGeneration: 1
  reason: Accepted
  status: "True"
  type: Accepted
listeners:
- attachedRoutes: 4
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
ports:
- 80
routes:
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
      namespace: shop
  route: GRPCRoute/shop/z-oldest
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
      namespace: shop
  route: HTTPRoute/shop/a-wildcard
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
      namespace: shop
  route: HTTPRoute/shop/b-first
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
      namespace: shop
  route: GRPCRoute/shop/c-second
snapshot:
  listeners:
  - attachments:
    - hostnames:
      - api.example.com
      route: 0
    - hostnames:
      - '*.example.com'
      route: 1
    - hostnames:
      - www.example.com
      route: 2
    - hostnames:
      - www.example.com
      route: 3
    name: web
    port: 80
  routes:
  - name: GRPCRoute/shop/z-oldest
    rules:
    - matches:
      - prefix: /
  - name: HTTPRoute/shop/a-wildcard
    rules:
    - matches:
      - prefix: /
  - name: HTTPRoute/shop/b-first
    rules:
    - matches:
      - prefix: /
  - name: GRPCRoute/shop/c-second
    rules:
    - matches:
      - prefix: /
