# Namespace a holds its hosts, even the one that a snippet has closed. Namespace b gets none of them.
- metadata: {namespace: a, name: shop, annotations: {warren.dev/failover-priority: "1", nginx.ingress.kubernetes.io/proxy-buffer-size: 8k}}
  spec:
    rules:
      - host: shop.test
        http:
          paths:
            - {path: /*, backend: {service: {name: web, port: {number: 80}}}}
            - {path: /gone, pathType: Exact, backend: {service: {name: missing, port: {number: 80}}}}
      - host: "*.a.test"
- metadata: {namespace: a, name: snippet, annotations: {nginx.ingress.kubernetes.io/server-snippet: deny all;}}
  spec:
    rules:
      - host: closed.test
        http: {paths: [{path: /, backend: {service: {name: web, port: {number: 80}}}}]}
- metadata: {namespace: b, name: intruder}
  spec:
    defaultBackend: {service: {name: web, port: {number: 80}}}
    rules: [{host: shop.test}, {host: x.a.test}, {host: closed.test}]
