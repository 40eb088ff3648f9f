# A rule whose ExternalAuth cannot run keeps its matches and fails its requests.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {namespace: shop, name: edge}
spec:
  gatewayClassName: warren
  listeners: [{name: web, protocol: HTTP, port: 80}]
---
apiVersion: v1
kind: Service
metadata: {namespace: shop, name: cart}
spec: {ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {namespace: shop, name: login}
spec: {ports: [{port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {namespace: shop, name: auth}
spec:
  parentRefs: [{name: edge}]
  rules:
    - filters:
        - type: ExternalAuth
          externalAuth: {protocol: HTTP, backendRef: {name: login, port: 80}, http: {path: check/, allowedHeaders: [Cookie], allowedResponseHeaders: [X-User]}}
      backendRefs:
        - {name: cart, port: 80}
        - {name: cart, port: 80, filters: [{type: ExternalAuth, externalAuth: {protocol: GRPC, backendRef: {name: login, port: 80}, forwardBody: {maxSize: 100}}}]}
    - matches: [{path: {value: /not-granted}}]
      filters: [{type: ExternalAuth, externalAuth: {protocol: HTTP, backendRef: {namespace: other, name: login, port: 80}}}]
      backendRefs: [{name: cart, port: 80}]
    - matches: [{path: {value: /too-many-retries}}]
      filters: [{type: ExternalAuth, externalAuth: {protocol: HTTP, backendRef: {name: login, port: 80}}}]
      retry: {attempts: 11}
      backendRefs: [{name: cart, port: 80}]
    - matches: [{method: POST, path: {type: RegularExpression, value: "/admin/(?!public).*"}}, {path: {type: RegularExpression, value: "/staff/.*"}}]
      filters: [{type: ExternalAuth, externalAuth: {protocol: HTTP, backendRef: {name: login, port: 80}}}]
      backendRefs: [{name: cart, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {namespace: shop, name: sessions}
spec:
  parentRefs: [{name: edge}]
  rules:
    - {matches: [{path: {value: /a/}}], sessionPersistence: {}}
    - {matches: [{path: {value: /b}}, {path: {value: /c}}], sessionPersistence: {sessionName: cart, absoluteTimeout: 1h, cookieConfig: {lifetimeType: Permanent}}}
    - {matches: [{path: {value: /d}}], sessionPersistence: {type: Header, sessionName: X-Session}}
    - {matches: [{path: {value: /e}}], sessionPersistence: {sessionName: two words}}
