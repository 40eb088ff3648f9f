conditions:
- reason: Accepted
  status: "True"
  type: Accepted
listenerSets:
- conditions:
  - message: the Gateway's spec.allowedListeners does not allow ListenerSets from
      stranger
    reason: NotAllowed
    status: "False"
    type: Accepted
  - message: the Gateway's spec.allowedListeners does not allow ListenerSets from
      stranger
    reason: NotAllowed
    status: "False"
    type: Programmed
  name: stranger/uninvited
- conditions:
  - message: 'see the conditions of these listeners: taken, raw'
    reason: ListenersNotValid
    status: "True"
    type: Accepted
  listeners:
  - attachedRoutes: 1
    conditions:
    - reason: Accepted
      status: "True"
      type: Accepted
    - reason: ResolvedRefs
      status: "True"
      type: ResolvedRefs
    name: secure
    supportedKinds:
    - group: gateway.networking.k8s.io
      kind: HTTPRoute
    - group: gateway.networking.k8s.io
      kind: GRPCRoute
  - attachedRoutes: 0
    conditions:
    - message: a listener of the Gateway or of an older ListenerSet has the same port
        and hostname
      reason: HostnameConflict
      status: "False"
      type: Accepted
    - reason: ResolvedRefs
      status: "True"
      type: ResolvedRefs
    - message: a listener of the Gateway or of an older ListenerSet has the same port
        and hostname
      reason: HostnameConflict
      status: "True"
      type: Conflicted
    - message: a listener of the Gateway or of an older ListenerSet has the same port
        and hostname
      reason: HostnameConflict
      status: "False"
      type: Programmed
    name: taken
    supportedKinds:
    - group: gateway.networking.k8s.io
      kind: HTTPRoute
    - group: gateway.networking.k8s.io
      kind: GRPCRoute
  - attachedRoutes: 0
    conditions:
    - message: a listener of the Gateway or of an older ListenerSet speaks HTTP on
        the same port
      reason: ProtocolConflict
      status: "False"
      type: Accepted
    - reason: ResolvedRefs
      status: "True"
      type: ResolvedRefs
    - message: a listener of the Gateway or of an older ListenerSet speaks HTTP on
        the same port
      reason: ProtocolConflict
      status: "True"
      type: Conflicted
    - message: a listener of the Gateway or of an older ListenerSet speaks HTTP on
        the same port
      reason: ProtocolConflict
      status: "False"
      type: Programmed
    name: raw
  name: shop/older
- conditions:
  - message: 'see the conditions of these listeners: taken, borrowed'
    reason: ListenersNotValid
    status: "False"
    type: Accepted
  - message: 'see the conditions of these listeners: taken, borrowed'
    reason: ListenersNotValid
    status: "False"
    type: Programmed
  listeners:
  - attachedRoutes: 0
    conditions:
    - message: a listener of the Gateway or of an older ListenerSet has the same port
        and hostname
      reason: HostnameConflict
      status: "False"
      type: Accepted
    - message: no ReferenceGrant in infra lets ListenerSets in blog refer to Secret
        infra/wildcard
      reason: RefNotPermitted
      status: "False"
      type: ResolvedRefs
    - message: a listener of the Gateway or of an older ListenerSet has the same port
        and hostname
      reason: HostnameConflict
      status: "True"
      type: Conflicted
    - message: a listener of the Gateway or of an older ListenerSet has the same port
        and hostname
      reason: HostnameConflict
      status: "False"
      type: Programmed
    name: taken
    supportedKinds:
    - group: gateway.networking.k8s.io
      kind: HTTPRoute
    - group: gateway.networking.k8s.io
      kind: GRPCRoute
  - attachedRoutes: 0
    conditions:
    - reason: Accepted
      status: "True"
      type: Accepted
    - message: no ReferenceGrant in infra lets ListenerSets in blog refer to Secret
        infra/wildcard
      reason: RefNotPermitted
      status: "False"
      type: ResolvedRefs
    - message: no ReferenceGrant in infra lets ListenerSets in blog refer to Secret
        infra/wildcard
      reason: Invalid
      status: "False"
      type: Programmed
    name: borrowed
    supportedKinds:
    - group: gateway.networking.k8s.io
      kind: HTTPRoute
    - group: gateway.networking.k8s.io
      kind: GRPCRoute
  name: blog/younger
listeners:
- attachedRoutes: 0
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
- 443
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
      kind: ListenerSet
      name: older
  - conditions:
    - message: no listener has that sectionName and port
      reason: NoMatchingParent
      status: "False"
      type: Accepted
    - reason: ResolvedRefs
      status: "True"
      type: ResolvedRefs
    controllerName: warren.dev/gateway-controller
    parentRef:
      name: edge
      namespace: infra
      sectionName: secure
  - conditions:
    - message: 'the ListenerSet is not attached: the Gateway''s spec.allowedListeners
        does not allow ListenerSets from stranger'
      reason: NoMatchingParent
      status: "False"
      type: Accepted
    - reason: ResolvedRefs
      status: "True"
      type: ResolvedRefs
    controllerName: warren.dev/gateway-controller
    parentRef:
      kind: ListenerSet
      name: uninvited
      namespace: stranger
  route: HTTPRoute/shop/shop
snapshot:
  listeners:
  - hostname: www.example.com
    name: web
    port: 80
  - attachments:
    - hostnames:
      - shop.example.com
      route: 0
    certificates:
    - certificate: CERTIFICATE
      key: KEY
    hostname: shop.example.com
    name: shop/older/secure
    port: 443
  - hostname: blog.example.com
    name: blog/younger/borrowed
    port: 443
  routes:
  - name: HTTPRoute/shop/shop
    rules:
    - matches:
      - prefix: /
