conditions:
- message: 'see the conditions of these listeners: mutual, clash-a, clash-b, tcp,
    admin'
  observedGeneration: 1
  reason: ListenersNotValid
  status: "True"
  type: Accepted
listeners:
- attachedRoutes: 1
  conditions:
  - observedGeneration: 1
    reason: Accepted
    status: "True"
    type: Accepted
  - observedGeneration: 1
    reason: ResolvedRefs
    status: "True"
    type: ResolvedRefs
  name: good
  supportedKinds:
  - group: gateway.networking.k8s.io
    kind: HTTPRoute
  - group: gateway.networking.k8s.io
    kind: GRPCRoute
- attachedRoutes: 1
  conditions:
  - observedGeneration: 1
    reason: Accepted
    status: "True"
    type: Accepted
  - message: Secret shop/missing does not exist
    observedGeneration: 1
    reason: InvalidCertificateRef
    status: "False"
    type: ResolvedRefs
  - message: Secret shop/missing does not exist
    observedGeneration: 1
    reason: Invalid
    status: "False"
    type: Programmed
  name: missing
  supportedKinds:
  - group: gateway.networking.k8s.io
    kind: HTTPRoute
  - group: gateway.networking.k8s.io
    kind: GRPCRoute
- attachedRoutes: 1
  conditions:
  - observedGeneration: 1
    reason: Accepted
    status: "True"
    type: Accepted
  - message: 'Secret shop/malformed needs a certificate in tls.crt and its key in
      tls.key: tls: failed to find any PEM data in certificate input'
    observedGeneration: 1
    reason: InvalidCertificateRef
    status: "False"
    type: ResolvedRefs
  - message: 'Secret shop/malformed needs a certificate in tls.crt and its key in
      tls.key: tls: failed to find any PEM data in certificate input'
    observedGeneration: 1
    reason: Invalid
    status: "False"
    type: Programmed
  name: malformed
  supportedKinds:
  - group: gateway.networking.k8s.io
    kind: HTTPRoute
  - group: gateway.networking.k8s.io
    kind: GRPCRoute
- attachedRoutes: 1
  conditions:
  - observedGeneration: 1
    reason: Accepted
    status: "True"
    type: Accepted
  - message: no ReferenceGrant in vault lets Gateways in shop refer to Secret vault/good
    observedGeneration: 1
    reason: RefNotPermitted
    status: "False"
    type: ResolvedRefs
  - message: no ReferenceGrant in vault lets Gateways in shop refer to Secret vault/good
    observedGeneration: 1
    reason: Invalid
    status: "False"
    type: Programmed
  name: ungranted
  supportedKinds:
  - group: gateway.networking.k8s.io
    kind: HTTPRoute
  - group: gateway.networking.k8s.io
    kind: GRPCRoute
- attachedRoutes: 1
  conditions:
  - message: ConfigMap shop/ca does not exist
    observedGeneration: 1
    reason: NoValidCACertificate
    status: "False"
    type: Accepted
  - message: ConfigMap shop/ca does not exist
    observedGeneration: 1
    reason: InvalidCACertificateRef
    status: "False"
    type: ResolvedRefs
  - message: ConfigMap shop/ca does not exist
    observedGeneration: 1
    reason: Invalid
    status: "False"
    type: Programmed
  name: mutual
  supportedKinds:
  - group: gateway.networking.k8s.io
    kind: HTTPRoute
  - group: gateway.networking.k8s.io
    kind: GRPCRoute
- attachedRoutes: 0
  conditions:
  - message: listener clash-b speaks HTTPS on the same port
    observedGeneration: 1
    reason: ProtocolConflict
    status: "False"
    type: Accepted
  - observedGeneration: 1
    reason: ResolvedRefs
    status: "True"
    type: ResolvedRefs
  - message: listener clash-b speaks HTTPS on the same port
    observedGeneration: 1
    reason: ProtocolConflict
    status: "True"
    type: Conflicted
  - message: listener clash-b speaks HTTPS on the same port
    observedGeneration: 1
    reason: Invalid
    status: "False"
    type: Programmed
  name: clash-a
  supportedKinds:
  - group: gateway.networking.k8s.io
    kind: HTTPRoute
  - group: gateway.networking.k8s.io
    kind: GRPCRoute
- attachedRoutes: 0
  conditions:
  - message: listener clash-a speaks HTTP on the same port
    observedGeneration: 1
    reason: ProtocolConflict
    status: "False"
    type: Accepted
  - observedGeneration: 1
    reason: ResolvedRefs
    status: "True"
    type: ResolvedRefs
  - message: listener clash-a speaks HTTP on the same port
    observedGeneration: 1
    reason: ProtocolConflict
    status: "True"
    type: Conflicted
  - message: listener clash-a speaks HTTP on the same port
    observedGeneration: 1
    reason: Invalid
    status: "False"
    type: Programmed
  name: clash-b
  supportedKinds:
  - group: gateway.networking.k8s.io
    kind: HTTPRoute
  - group: gateway.networking.k8s.io
    kind: GRPCRoute
- attachedRoutes: 0
  conditions:
  - message: protocol TCP is not served; use HTTP or HTTPS
    observedGeneration: 1
    reason: UnsupportedProtocol
    status: "False"
    type: Accepted
  - observedGeneration: 1
    reason: ResolvedRefs
    status: "True"
    type: ResolvedRefs
  - message: protocol TCP is not served; use HTTP or HTTPS
    observedGeneration: 1
    reason: Invalid
    status: "False"
    type: Programmed
  name: tcp
- attachedRoutes: 0
  conditions:
  - message: the proxy keeps port 19000 for its probes and metrics
    observedGeneration: 1
    reason: PortUnavailable
    status: "False"
    type: Accepted
  - observedGeneration: 1
    reason: ResolvedRefs
    status: "True"
    type: ResolvedRefs
  - message: the proxy keeps port 19000 for its probes and metrics
    observedGeneration: 1
    reason: Invalid
    status: "False"
    type: Programmed
  name: admin
  supportedKinds:
  - group: gateway.networking.k8s.io
    kind: HTTPRoute
  - group: gateway.networking.k8s.io
    kind: GRPCRoute
- attachedRoutes: 1
  conditions:
  - observedGeneration: 1
    reason: Accepted
    status: "True"
    type: Accepted
  - message: kind TCPRoute is not served; allow HTTPRoute or GRPCRoute
    observedGeneration: 1
    reason: InvalidRouteKinds
    status: "False"
    type: ResolvedRefs
  name: kinds
  supportedKinds:
  - group: gateway.networking.k8s.io
    kind: HTTPRoute
ports:
- 80
- 443
- 444
- 445
- 446
- 447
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
  route: HTTPRoute/shop/everywhere
snapshot:
  listeners:
  - attachments:
    - hostnames:
      - ""
      route: 0
    certificates:
    - certificate: CERTIFICATE
      key: KEY
    name: good
    port: 443
  - attachments:
    - hostnames:
      - ""
      route: 0
    name: kinds
    port: 80
  routes:
  - name: HTTPRoute/shop/everywhere
    rules:
    - matches:
      - prefix: /
