conditions:
- reason: Accepted
  status: "True"
  type: Accepted
listeners:
- attachedRoutes: 2
  conditions:
  - reason: Accepted
    status: "True"
    type: Accepted
  - reason: ResolvedRefs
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
    - message: no ReferenceGrant in other lets HTTPRoutes in shop refer to Service
        other/login
      reason: RefNotPermitted
      status: "False"
      type: ResolvedRefs
    controllerName: warren.dev/gateway-controller
    parentRef:
      name: edge
  route: HTTPRoute/shop/auth
- parents:
  - conditions:
    - reason: Accepted
      status: "True"
      type: Accepted
    - reason: ResolvedRefs
      status: "True"
      type: ResolvedRefs
    - message: 'Dropped Rule spec.rules[3]: sessionName "two words" cannot be the
        name of a cookie or a header'
      reason: UnsupportedValue
      status: "True"
      type: PartiallyInvalid
    controllerName: warren.dev/gateway-controller
    parentRef:
      name: edge
  route: HTTPRoute/shop/sessions
snapshot:
  listeners:
  - attachments:
    - hostnames:
      - ""
      route: 0
    - hostnames:
      - ""
      route: 1
    name: web
    port: 80
  routes:
  - name: HTTPRoute/shop/auth
    rules:
    - backends:
      - target:
          namespace: shop
          service: cart
        weight: 1
      - target:
          namespace: shop
          service: cart
        weight: 1
      matches:
      - prefix: /
      protection:
        authFilters:
        - pathPrefix: /check
          requestHeaders:
          - Cookie
          responseHeaders:
          - X-User
          server:
            namespace: shop
            service: login
        - backend: 1
          grpc: true
          maxBody: 100
          server:
            h2c: true
            namespace: shop
            service: login
    - matches:
      - prefix: /not-granted
      protection: {}
    - matches:
      - prefix: /too-many-retries
      protection: {}
    - matches:
      - method: POST
        path:
          regex: true
          value: (?s).*
      - path:
          regex: true
          value: /staff/.*
      protection: {}
  - name: HTTPRoute/shop/sessions
    rules:
    - affinity:
        cookie: warren-session-af8000a5d13d907e
        outlastsWeight: true
        path: /a
        sameSite: 2
      matches:
      - prefix: /a/
    - affinity:
        cookie: cart
        lifetime: 3600000000000
        maxAge: 3600
        outlastsWeight: true
        path: /
        sameSite: 2
      matches:
      - prefix: /b
      - prefix: /c
    - affinity:
        cookie: ""
        header: X-Session
        outlastsWeight: true
      matches:
      - prefix: /d
