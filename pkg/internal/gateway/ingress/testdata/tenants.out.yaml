Holders:
  '*.a.test': a
  closed.test: a
  shop.test: a
Hosts:
- FailoverPriority: "1"
  Ingresses:
  - shop
  Name: '*.a.test'
  Namespace: a
- Backends:
  - Name: web
    Namespace: a
  FailoverPriority: "1"
  Ingresses:
  - shop
  Name: shop.test
  Namespace: a
Listeners:
- attachments:
  - exclusive: true
    hostnames:
    - '*.a.test'
    oneLabel: true
    route: 0
  - exclusive: true
    hostnames:
    - closed.test
    route: 1
  - exclusive: true
    hostnames:
    - shop.test
    route: 2
  name: http
  port: 80
Outcomes:
- Failures:
  - Message: Service missing does not exist
    Reason: InvalidBackend
  Hosts:
  - '*.a.test'
  - shop.test
  Ingress:
    metadata:
      name: shop
      namespace: a
  Verdict: ServedWithDifference
  Warnings:
  - Message: annotation nginx.ingress.kubernetes.io/proxy-buffer-size has no effect
      here; docs/ingress-annotations.md lists those that are served
    Reason: AnnotationIgnored
- Ingress:
    metadata:
      name: snippet
      namespace: a
  Refusal:
    Message: 'nothing is served: annotation nginx.ingress.kubernetes.io/server-snippet
      asks for protection that is not enforced here; Warren does not run nginx, so
      say the same with other annotations, or remove it'
    Reason: UnsupportedAnnotation
  Verdict: Refused
- Failures:
  - Message: host shop.test is held by another namespace
    Reason: HostConflict
  - Message: host x.a.test is held by another namespace, as part of *.a.test
    Reason: HostConflict
  Ingress:
    metadata:
      name: intruder
      namespace: b
  Refusal:
    Message: host closed.test is held by another namespace
    Reason: HostConflict
  Verdict: Refused
Routes:
- name: Ingress/a/shop
  realIP: true
- name: Ingress/a/snippet
  realIP: true
  rules:
  - matches:
    - prefix: /
    protection:
      closed: true
- name: Ingress/a/shop
  realIP: true
  rules:
  - backends:
    - target:
        namespace: a
        port: http
        service: web
      weight: 1
    matches:
    - prefix: /
  - backends:
    - target:
        namespace: a
      weight: 1
    matches:
    - path:
        value: /gone
