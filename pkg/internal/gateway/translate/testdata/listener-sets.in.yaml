# The Gateway's listeners come first, and then those of the older ListenerSet. A route gets only the listeners of the parent that it names.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {namespace: infra, name: edge}
spec:
  gatewayClassName: warren
  allowedListeners: {namespaces: {from: Selector, selector: {matchLabels: {tenant: "true"}}}}
  listeners: [{name: web, protocol: HTTP, port: 80, hostname: www.example.com, allowedRoutes: {namespaces: {from: All}}}]
---
apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {tenant: "true"}}
---
apiVersion: v1
kind: Namespace
metadata: {name: blog, labels: {tenant: "true"}}
---
apiVersion: v1
kind: Namespace
metadata: {name: stranger}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {namespace: shop, name: shop}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {namespace: infra, name: wildcard}
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {namespace: shop, name: older, creationTimestamp: "2026-01-01T00:00:00Z"}
spec:
  parentRef: {namespace: infra, name: edge}
  listeners:
    - {name: secure, protocol: HTTPS, port: 443, hostname: shop.example.com, tls: {certificateRefs: [{name: shop}]}}
    - {name: taken, protocol: HTTP, port: 80, hostname: www.example.com}
    - {name: raw, protocol: TCP, port: 80}
---
# It cannot use the Gateway's Secret, and keeps that hostname all the same.
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {namespace: blog, name: younger, creationTimestamp: "2026-01-02T00:00:00Z"}
spec:
  parentRef: {namespace: infra, name: edge}
  listeners:
    - {name: taken, protocol: HTTPS, port: 443, hostname: shop.example.com, tls: {certificateRefs: [{namespace: infra, name: wildcard}]}}
    - {name: borrowed, protocol: HTTPS, port: 443, hostname: blog.example.com, tls: {certificateRefs: [{namespace: infra, name: wildcard}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {namespace: stranger, name: uninvited}
spec:
  parentRef: {namespace: infra, name: edge}
  listeners: [{name: web, protocol: HTTP, port: 8080}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {namespace: shop, name: shop}
spec:
  parentRefs:
    - {kind: ListenerSet, name: older}
    - {namespace: infra, name: edge, sectionName: secure}
    - {kind: ListenerSet, namespace: stranger, name: uninvited}
  rules: [{}]
