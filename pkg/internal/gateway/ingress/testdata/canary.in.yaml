# A canary adds a second backend to the main Ingress's rule, and has no route of its own.
- metadata:
    namespace: a
    name: main
    annotations:
      nginx.ingress.kubernetes.io/backend-protocol: GRPC
  spec:
    rules:
      - host: api.test
        http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}
- metadata:
    namespace: a
    name: next
    annotations:
      nginx.ingress.kubernetes.io/canary: "true"
      nginx.ingress.kubernetes.io/canary-weight: "10"
      nginx.ingress.kubernetes.io/canary-by-header: X-Canary
  spec:
    rules:
      - host: api.test
        http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: next, port: {number: 80}}}}]}
