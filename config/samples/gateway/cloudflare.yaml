# A Gateway whose hostnames go out through the Tunnel in ../spoke/tunnel.yaml.
# To use ngrok instead, replace cloudflareTunnel with: ngrok: "true"
apiVersion: v1
kind: ConfigMap
metadata:
  name: public
data:
  cloudflareTunnel: edge
  replicas: "2"
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: public
spec:
  gatewayClassName: warren
  infrastructure:
    parametersRef: {group: "", kind: ConfigMap, name: public}
  listeners:
    - {name: web, protocol: HTTP, port: 80}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: store
spec:
  parentRefs: [{name: public}]
  hostnames: [store.example.com]
  rules:
    - matches: [{headers: [{name: x-canary, value: "yes"}]}]
      backendRefs: [{name: store-next, port: 80}]
    - backendRefs:
        - {name: store, port: 80, weight: 9}
        - {name: store-next, port: 80, weight: 1}
