# gRPC through ngrok. A ProviderAccount's grant, or the namespace's own credential, must cover the hostname.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rpc
data:
  ngrok: "true"
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: rpc
spec:
  gatewayClassName: warren
  infrastructure:
    parametersRef: {group: "", kind: ConfigMap, name: rpc}
  listeners:
    - {name: rpc, protocol: HTTP, port: 80}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata:
  name: cart
spec:
  parentRefs: [{name: rpc}]
  hostnames: [cart.ngrok.app]
  rules:
    - matches: [{method: {service: shop.Cart}}]
      backendRefs: [{name: cart, port: 9090}]
