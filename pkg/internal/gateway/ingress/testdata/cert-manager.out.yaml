Holders:
  grafana.test: a
Hosts:
- Backends:
  - Name: grafana
    Namespace: a
  - Name: solver
    Namespace: a
  Ingresses:
  - grafana
  - solver
  Name: grafana.test
  Namespace: a
Listeners:
- attachments:
  - exclusive: true
    hostnames:
    - grafana.test
    route: 0
  - exclusive: true
    hostnames:
    - grafana.test
    route: 1
  name: http
  port: 80
Outcomes:
- Failures:
  - Message: Secret grafana-tls does not exist; visitors get the provider's certificate,
      but the proxy's own address has no HTTPS for its hosts
    Reason: InvalidCertificate
  Hosts:
  - grafana.test
  Ingress:
    metadata:
      name: grafana
      namespace: a
  Verdict: ServedWithDifference
- Hosts:
  - grafana.test
  Ingress:
    metadata:
      name: solver
      namespace: a
  Verdict: Served
Routes:
- name: Ingress/a/grafana
  realIP: true
  rules:
  - backends:
    - target:
        namespace: a
        port: http
        service: grafana
      weight: 1
    matches:
    - prefix: /
    protection:
      allow:
      - 203.0.113.0/24
      - 2001:db8::1/128
    toHTTPS: tunnelled
- name: Ingress/a/solver
  realIP: true
  rules:
  - backends:
    - target:
        namespace: a
        port: http
        service: solver
      weight: 1
    matches:
    - path:
        value: /.well-known/acme-challenge/To-Ken
    protection:
      allow:
      - 0.0.0.0/0
      - ::/0
    toHTTPS: tunnelled
