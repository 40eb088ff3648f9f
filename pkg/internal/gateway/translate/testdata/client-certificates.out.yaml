conditions:
- message: 'see the conditions of these listeners: broken'
  reason: ListenersNotValid
  status: "True"
  type: Accepted
- message: AllowInsecureFallback admits clients with no valid certificate
  reason: ConfigurationChanged
  status: "True"
  type: InsecureFrontendValidationMode
- message: 'broken.example.com is served only at the Gateway''s address: listener
    broken requires client certificates, which cannot pass through a tunnel; to publish
    it, attach its routes to a port without validation'
  reason: ClientCertificateRequired
  status: "False"
  type: warren.dev/Published
hosts:
- name: lax.example.com
  port: 8443
  tls: true
listeners:
- attachedRoutes: 1
  conditions:
  - reason: Accepted
    status: "True"
    type: Accepted
  - reason: ResolvedRefs
    status: "True"
    type: ResolvedRefs
  name: plain
  supportedKinds:
  - group: gateway.networking.k8s.io
    kind: HTTPRoute
  - group: gateway.networking.k8s.io
    kind: GRPCRoute
- attachedRoutes: 1
  conditions:
  - reason: Accepted
    status: "True"
    type: Accepted
  - reason: ResolvedRefs
    status: "True"
    type: ResolvedRefs
  name: strict
  supportedKinds:
  - group: gateway.networking.k8s.io
    kind: HTTPRoute
  - group: gateway.networking.k8s.io
    kind: GRPCRoute
- attachedRoutes: 1
  conditions:
  - reason: Accepted
    status: "True"
    type: Accepted
  - reason: ResolvedRefs
    status: "True"
    type: ResolvedRefs
  name: lax
  supportedKinds:
  - group: gateway.networking.k8s.io
    kind: HTTPRoute
  - group: gateway.networking.k8s.io
    kind: GRPCRoute
- attachedRoutes: 1
  conditions:
  - message: ConfigMap shop/missing does not exist
    reason: NoValidCACertificate
    status: "False"
    type: Accepted
  - message: ConfigMap shop/missing does not exist
    reason: InvalidCACertificateRef
    status: "False"
    type: ResolvedRefs
  - message: ConfigMap shop/missing does not exist
    reason: Invalid
    status: "False"
    type: Programmed
  name: broken
  supportedKinds:
  - group: gateway.networking.k8s.io
    kind: HTTPRoute
  - group: gateway.networking.k8s.io
    kind: GRPCRoute
parameters:
  accessLog: true
  ngrok: true
ports:
- 80
- 443
- 8443
- 9443
routes:
- parents:
  - conditions:
    - reason: Accepted
      status: "True"
      type: Accepted
    - reason: ResolvedRefs
      status: "True"
      type: ResolvedRefs
    - message: 'broken.example.com is served only at the Gateway''s address: listener
        broken requires client certificates, which cannot pass through a tunnel; to
        publish it, attach its routes to a port without validation'
      reason: ClientCertificateRequired
      status: "False"
      type: warren.dev/Published
    controllerName: warren.dev/gateway-controller
    parentRef:
      name: edge
  route: HTTPRoute/shop/shop
snapshot:
  accessLog: true
  clientValidations:
  - authorities: PEM
    port: 443
  - authorities: PEM
    optional: true
    port: 8443
  listeners:
  - attachments:
    - hostnames:
      - broken.example.com
      - lax.example.com
      - strict.example.com
      route: 0
    name: plain
    port: 80
  - attachments:
    - hostnames:
      - strict.example.com
      route: 0
    certificates:
    - certificate: CERTIFICATE
      key: KEY
    hostname: strict.example.com
    name: strict
    port: 443
  - attachments:
    - hostnames:
      - lax.example.com
      route: 0
    certificates:
    - certificate: CERTIFICATE
      key: KEY
    hostname: lax.example.com
    name: lax
    port: 8443
  routes:
  - name: HTTPRoute/shop/shop
    rules:
    - matches:
      - prefix: /
