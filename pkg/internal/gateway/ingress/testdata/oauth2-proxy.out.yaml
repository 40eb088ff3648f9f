Holders:
  app.test: a
Hosts:
- Backends:
  - Name: oauth2-proxy
    Namespace: a
  - Name: web
    Namespace: a
  Ingresses:
  - app
  - oauth2-proxy
  Name: app.test
  Namespace: a
Listeners:
- attachments:
  - exclusive: true
    hostnames:
    - app.test
    route: 0
  - exclusive: true
    hostnames:
    - app.test
    route: 1
  name: http
  port: 80
Outcomes:
- Hosts:
  - app.test
  Ingress:
    metadata:
      name: app
      namespace: a
  Verdict: Served
- Differences:
  - Message: path "/oauth2" stays a prefix, where ingress-nginx made it a regular
      expression because another Ingress on app.test has one
    Reason: RoutingDiffers
  Hosts:
  - app.test
  Ingress:
    metadata:
      name: oauth2-proxy
      namespace: a
  Verdict: ServedWithDifference
Routes:
- name: Ingress/a/app
  realIP: true
  rules:
  - backends:
    - target:
        namespace: a
        port: http
        service: web
      weight: 1
    matches:
    - pattern: /app(/|$)(.*)
    maxBody: 8388608
    protection:
      external:
        responseHeaders:
        - X-Auth-Request-User
        - X-Auth-Request-Email
        signIn: https://${host}/oauth2/start?rd=${escaped_request_uri}
        url: https://${host}/oauth2/auth
    rewriteTo: /${2}
- name: Ingress/a/oauth2-proxy
  realIP: true
  rules:
  - backends:
    - target:
        namespace: a
        port: http
        service: oauth2-proxy
      weight: 1
    matches:
    - prefix: /oauth2
