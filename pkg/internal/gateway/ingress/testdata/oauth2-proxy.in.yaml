# An application behind oauth2-proxy, which is on the same host. A rewrite takes /app off the path.
- metadata:
    namespace: a
    name: app
    annotations:
      nginx.ingress.kubernetes.io/auth-url: https://$host/oauth2/auth
      nginx.ingress.kubernetes.io/auth-signin: https://$host/oauth2/start?rd=$escaped_request_uri
      nginx.ingress.kubernetes.io/auth-response-headers: X-Auth-Request-User, X-Auth-Request-Email
      nginx.ingress.kubernetes.io/rewrite-target: /$2
      nginx.ingress.kubernetes.io/proxy-body-size: 8M
  spec:
    rules:
      - host: app.test
        http: {paths: [{path: /app(/|$)(.*), pathType: ImplementationSpecific, backend: {service: {name: web, port: {number: 80}}}}]}
- metadata: {namespace: a, name: oauth2-proxy}
  spec:
    rules:
      - host: app.test
        http: {paths: [{path: /oauth2, pathType: Prefix, backend: {service: {name: oauth2-proxy, port: {name: http}}}}]}
