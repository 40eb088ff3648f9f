# HTTPRoutes and GRPCRoutes share hostnames.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge, namespace: shop, generation: 1}
spec:
  gatewayClassName: warren
  listeners:
    - {name: web, port: 80, protocol: HTTP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: z-oldest, namespace: shop, creationTimestamp: "2026-01-01T00:00:00Z"}
spec:
  parentRefs: [{name: edge, namespace: shop}]
  hostnames: [api.example.com]
  rules:
    - {}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: a-wildcard, namespace: shop, creationTimestamp: "2026-01-02T00:00:00Z"}
spec:
  parentRefs: [{name: edge, namespace: shop}]
  hostnames: ["*.example.com"]
  rules:
    - {}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: b-first, namespace: shop, creationTimestamp: "2026-01-03T00:00:00Z"}
spec:
  parentRefs: [{name: edge, namespace: shop}]
  hostnames: [www.example.com]
  rules:
    - {}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: c-second, namespace: shop, creationTimestamp: "2026-01-03T00:00:00Z"}
spec:
  parentRefs: [{name: edge, namespace: shop}]
  hostnames: [www.example.com]
  rules:
    - {}
