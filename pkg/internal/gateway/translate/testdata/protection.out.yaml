conditions:
- reason: Accepted
  status: "True"
  type: Accepted
- message: annotation ngrok.com/description has no effect here; an endpoint has a
    field of that name
  reason: AnnotationIgnored
  status: "False"
  type: warren.dev/AnnotationsServed
- message: shop.example.com is being published
  reason: Pending
  status: "False"
  type: warren.dev/Published
hosts:
- name: shop.example.com
  port: 80
listeners:
- attachedRoutes: 3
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
parameters:
  ngrok: true
ports:
- 80
routes:
- parents:
  - conditions:
    - reason: Accepted
      status: "True"
      type: Accepted
    - message: 'nothing is served: annotation k8s.ngrok.com/modules asks for protection
        that is not enforced here; put the same in an NgrokTrafficPolicy and name
        that with ngrok.com/traffic-policy, or remove the annotation'
      reason: UnsupportedAnnotation
      status: "False"
      type: ResolvedRefs
    - message: annotation k8s.ngrok.com/modules asks for protection that is not enforced
        here; put the same in an NgrokTrafficPolicy and name that with ngrok.com/traffic-policy,
        or remove the annotation
      reason: UnsupportedAnnotation
      status: "False"
      type: warren.dev/AnnotationsServed
    - message: 'nothing is served: annotation k8s.ngrok.com/modules asks for protection
        that is not enforced here; put the same in an NgrokTrafficPolicy and name
        that with ngrok.com/traffic-policy, or remove the annotation'
      reason: UnsupportedAnnotation
      status: "False"
      type: warren.dev/Published
    controllerName: warren.dev/gateway-controller
    parentRef:
      name: edge
  route: HTTPRoute/shop/admin
- parents:
  - conditions:
    - message: 'nothing new is published: annotation warren.dev/login is not known;
        the nearest is warren.dev/all-ports'
      reason: InvalidAnnotation
      status: "False"
      type: Accepted
    - reason: ResolvedRefs
      status: "True"
      type: ResolvedRefs
    - message: annotation warren.dev/login is not known; the nearest is warren.dev/all-ports
      reason: InvalidAnnotation
      status: "False"
      type: warren.dev/AnnotationsServed
    controllerName: warren.dev/gateway-controller
    parentRef:
      name: edge
  route: HTTPRoute/shop/new-with-typo
- parents:
  - conditions:
    - reason: Accepted
      status: "True"
      type: Accepted
    - message: a filter of type ExternalAuth is not supported, so the requests that
        it would see fail
      reason: InvalidKind
      status: "False"
      type: ResolvedRefs
    - message: shop.example.com is being published
      reason: Pending
      status: "False"
      type: warren.dev/Published
    controllerName: warren.dev/gateway-controller
    parentRef:
      name: edge
  route: HTTPRoute/shop/open
- parents:
  - conditions:
    - reason: Accepted
      status: "True"
      type: Accepted
    - reason: ResolvedRefs
      status: "True"
      type: ResolvedRefs
    - message: annotation warren.dev/login is not known; the nearest is warren.dev/all-ports
      reason: InvalidAnnotation
      status: "False"
      type: warren.dev/AnnotationsServed
    - message: 'nothing new is published: annotation warren.dev/login is not known;
        the nearest is warren.dev/all-ports'
      reason: InvalidAnnotation
      status: "False"
      type: warren.dev/Published
    controllerName: warren.dev/gateway-controller
    parentRef:
      name: edge
  route: HTTPRoute/shop/served-with-typo
snapshot:
  listeners:
  - attachments:
    - hostnames:
      - admin.example.com
      - shop.example.com
      route: 0
    - hostnames:
      - shop.example.com
      route: 1
    - hostnames:
      - added.example.com
      - shop.example.com
      route: 2
    name: web
    port: 80
  routes:
  - name: HTTPRoute/shop/admin
    rules:
    - matches:
      - prefix: /admin
  - name: HTTPRoute/shop/open
    rules:
    - backends:
      - target:
          namespace: shop
          service: web
        weight: 1
      matches:
      - prefix: /
    - affinity:
        cookie: warren-session-06535914b05a687b
        outlastsWeight: true
        path: /account
        sameSite: 2
      matches:
      - prefix: /account
  - name: HTTPRoute/shop/served-with-typo
    rules:
    - backends:
      - target:
          namespace: shop
          service: web
        weight: 1
      matches:
      - prefix: /blog
trafficPolicy: login
