Holders:
  api.test: a
Hosts:
- Backends:
  - Name: next
    Namespace: a
  - Name: web
    Namespace: a
  Ingresses:
  - main
  - next
  Name: api.test
  Namespace: a
Listeners:
- attachments:
  - exclusive: true
    hostnames:
    - api.test
    route: 0
  name: http
  port: 80
Outcomes:
- Hosts:
  - api.test
  Ingress:
    metadata:
      name: main
      namespace: a
  Verdict: Served
- Hosts:
  - api.test
  Ingress:
    metadata:
      name: next
      namespace: a
  Verdict: Served
Routes:
- name: Ingress/a/main
  realIP: true
  rules:
  - backends:
    - target:
        h2c: true
        namespace: a
        port: http
        service: web
      weight: 90
    - target:
        h2c: true
        namespace: a
        port: http
        service: next
      weight: 10
    canary:
      header: X-Canary
    matches:
    - prefix: /
