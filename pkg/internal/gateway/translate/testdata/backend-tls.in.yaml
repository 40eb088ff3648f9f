# A policy for one port beats one for all, and the older of two wins. A policy that cannot be used fails its backend.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {namespace: shop, name: edge}
spec:
  gatewayClassName: warren
  tls: {backend: {clientCertificateRef: {name: identity}}}
  listeners: [{name: web, protocol: HTTP, port: 80}]
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {namespace: shop, name: identity}
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: shop, name: authority}
data: {ca.crt: GENERATED}
---
apiVersion: v1
kind: Service
metadata: {namespace: shop, name: cart}
spec: {ports: [{name: web, port: 443, appProtocol: https}, {name: rpc, port: 9443, appProtocol: grpcs}]}
---
apiVersion: v1
kind: Service
metadata: {namespace: shop, name: till}
spec: {ports: [{name: web, port: 443}]}
---
apiVersion: v1
kind: Service
metadata: {namespace: shop, name: stock}
spec: {ports: [{name: web, port: 443}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {namespace: shop, name: a-all-ports}
spec:
  targetRefs: [{group: "", kind: Service, name: cart}]
  validation: {hostname: cart.example.com, wellKnownCACertificates: System}
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {namespace: shop, name: b-all-ports}
spec:
  targetRefs: [{group: "", kind: Service, name: cart}]
  validation: {hostname: other.example.com, wellKnownCACertificates: System}
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {namespace: shop, name: one-port}
spec:
  targetRefs: [{group: "", kind: Service, name: cart, sectionName: rpc}]
  validation:
    hostname: rpc.example.com
    caCertificateRefs: [{group: "", kind: ConfigMap, name: authority}, {group: "", kind: ConfigMap, name: next-authority}]
    subjectAltNames: [{type: URI, uri: "spiffe://example.com/cart"}, {type: Hostname, hostname: cart.internal}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {namespace: shop, name: no-authority}
spec:
  targetRefs: [{group: "", kind: Service, name: till}]
  validation: {hostname: till.example.com, caCertificateRefs: [{group: "", kind: Service, name: till}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {namespace: shop, name: misspelt-port}
spec:
  targetRefs: [{group: "", kind: Service, name: stock, sectionName: wbe}]
  validation: {hostname: stock.example.com, wellKnownCACertificates: System}
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {namespace: shop, name: unused}
spec:
  targetRefs: [{group: "", kind: Service, name: other}]
  validation: {hostname: other.example.com, wellKnownCACertificates: System}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {namespace: shop, name: shop}
spec:
  parentRefs: [{name: edge}]
  rules:
    - filters: [{type: RequestMirror, requestMirror: {backendRef: {name: cart, port: 443}}}]
      backendRefs: [{name: cart, port: 443}, {name: cart, port: 9443}, {name: till, port: 443}, {name: stock, port: 443}]
