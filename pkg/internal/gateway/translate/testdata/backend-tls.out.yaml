backendTLSPolicies:
- conditions:
  - reason: Accepted
    status: "True"
    type: Accepted
  - reason: ResolvedRefs
    status: "True"
    type: ResolvedRefs
  name: shop/a-all-ports
- conditions:
  - message: BackendTLSPolicy a-all-ports has the same target, and takes precedence
    reason: Conflicted
    status: "False"
    type: Accepted
  - reason: ResolvedRefs
    status: "True"
    type: ResolvedRefs
  name: shop/b-all-ports
- conditions:
  - message: Service shop/stock has no port named wbe
    reason: TargetNotFound
    status: "False"
    type: Accepted
  - reason: ResolvedRefs
    status: "True"
    type: ResolvedRefs
  name: shop/misspelt-port
- conditions:
  - message: Service shop/till is neither a ConfigMap nor a Secret
    reason: NoValidCACertificate
    status: "False"
    type: Accepted
  - message: Service shop/till is neither a ConfigMap nor a Secret
    reason: InvalidKind
    status: "False"
    type: ResolvedRefs
  name: shop/no-authority
- conditions:
  - reason: Accepted
    status: "True"
    type: Accepted
  - message: ConfigMap shop/next-authority does not exist
    reason: InvalidCACertificateRef
    status: "False"
    type: ResolvedRefs
  name: shop/one-port
- name: shop/unused
conditions:
- reason: Accepted
  status: "True"
  type: Accepted
- reason: ResolvedRefs
  status: "True"
  type: ResolvedRefs
listeners:
- attachedRoutes: 1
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
    - message: 'BackendTLSPolicy shop/no-authority cannot be used: Service shop/till
        is neither a ConfigMap nor a Secret'
      reason: InvalidBackendTLS
      status: "False"
      type: ResolvedRefs
    controllerName: warren.dev/gateway-controller
    parentRef:
      name: edge
  route: HTTPRoute/shop/shop
snapshot:
  backendTLSPolicies:
    shop/a-all-ports:
      client:
        certificate: PEM
        key: PEM
      serverName: cart.example.com
    shop/one-port:
      authorities: PEM
      client:
        certificate: PEM
        key: PEM
      hostnames:
      - cart.internal
      serverName: rpc.example.com
      uris:
      - spiffe://example.com/cart
  listeners:
  - attachments:
    - hostnames:
      - ""
      route: 0
    name: web
    port: 80
  routes:
  - name: HTTPRoute/shop/shop
    rules:
    - backends:
      - target:
          namespace: shop
          port: web
          service: cart
          tlsPolicy: shop/a-all-ports
        weight: 1
      - target:
          h2c: true
          namespace: shop
          port: rpc
          service: cart
          tlsPolicy: shop/one-port
        weight: 1
      - weight: 1
      - weight: 1
      filters:
        mirrors:
        - share: 1
          target:
            namespace: shop
            port: web
            service: cart
            tlsPolicy: shop/a-all-ports
      matches:
      - prefix: /
