# Grafana's chart behind an allowlist, while cert-manager solves a challenge for its certificate.
# The two Ingresses merge by host. The solver's Exact path wins over /, and has only its own protection.
- metadata:
    namespace: a
    name: grafana
    annotations:
      cert-manager.io/cluster-issuer: letsencrypt
      nginx.ingress.kubernetes.io/whitelist-source-range: 203.0.113.0/24, 2001:db8::1
  spec:
    tls: [{hosts: [grafana.test], secretName: grafana-tls}]
    rules:
      - host: grafana.test
        http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: grafana, port: {number: 80}}}}]}
- metadata:
    namespace: a
    name: solver
    annotations:
      nginx.ingress.kubernetes.io/whitelist-source-range: 0.0.0.0/0,::/0
  spec:
    rules:
      - host: grafana.test
        http: {paths: [{path: /.well-known/acme-challenge/To-Ken, pathType: Exact, backend: {service: {name: solver, port: {number: 80}}}}]}
