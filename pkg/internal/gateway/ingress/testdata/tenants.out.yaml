Holders:
  '*.a.test': a
  closed.test: a
  shop.test: a
Hosts:
- Backends: null
  FailoverPriority: "1"
  Ingresses:
  - shop
  Name: '*.a.test'
  Namespace: a
  New: false
  Ngrok:
    Description: ""
    Metadata: ""
    Pooling: false
    TrafficPolicy: ""
  Redirects: false
  SkipDNS: false
- Backends:
  - Name: web
    Namespace: a
  FailoverPriority: "1"
  Ingresses:
  - shop
  Name: shop.test
  Namespace: a
  New: false
  Ngrok:
    Description: ""
    Metadata: ""
    Pooling: false
    TrafficPolicy: ""
  Redirects: false
  SkipDNS: false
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
- Differences: null
  Failures:
  - Message: Service missing does not exist
    Reason: InvalidBackend
  Hosts:
  - '*.a.test'
  - shop.test
  Ingress: null
  Refusal: null
  Verdict: ServedWithDifference
  Warnings:
  - Message: annotation nginx.ingress.kubernetes.io/proxy-buffer-size has no effect
      here; docs/ingress-annotations.md lists those that are served
    Reason: AnnotationIgnored
- Differences: null
  Failures: null
  Hosts: null
  Ingress: null
  Refusal:
    Message: 'nothing is served: annotation nginx.ingress.kubernetes.io/server-snippet
      asks for protection that is not enforced here; Warren does not run nginx, so
      say the same with other annotations, or remove it'
    Reason: UnsupportedAnnotation
  Verdict: Refused
  Warnings: null
- Differences: null
  Failures:
  - Message: host shop.test is held by another namespace
    Reason: HostConflict
  - Message: host x.a.test is held by another namespace, as part of *.a.test
    Reason: HostConflict
  Hosts: null
  Ingress: null
  Refusal:
    Message: host closed.test is held by another namespace
    Reason: HostConflict
  Verdict: Refused
  Warnings: null
Routes:
- name: Ingress/a/shop
- name: Ingress/a/snippet
  rules:
  - matches:
    - prefix: /
    protection:
      closed: true
- name: Ingress/a/shop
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
