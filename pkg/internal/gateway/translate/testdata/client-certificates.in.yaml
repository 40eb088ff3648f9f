# A hostname that requires client certificates is not published, not even through its plain listener or while its authority is missing.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {namespace: shop, name: edge}
spec:
  gatewayClassName: warren
  infrastructure: {parametersRef: {group: "", kind: ConfigMap, name: settings}}
  tls:
    frontend:
      default: {validation: {caCertificateRefs: [{group: "", kind: ConfigMap, name: staff}]}}
      perPort:
        - {port: 8443, tls: {validation: {mode: AllowInsecureFallback, caCertificateRefs: [{group: "", kind: ConfigMap, name: staff}]}}}
        - {port: 9443, tls: {validation: {caCertificateRefs: [{group: "", kind: ConfigMap, name: missing}]}}}
  listeners:
    - {name: plain, protocol: HTTP, port: 80}
    - {name: strict, protocol: HTTPS, port: 443, hostname: strict.example.com, tls: {certificateRefs: [{name: site}]}}
    - {name: lax, protocol: HTTPS, port: 8443, hostname: lax.example.com, tls: {certificateRefs: [{name: site}]}}
    - {name: broken, protocol: HTTPS, port: 9443, hostname: broken.example.com, tls: {certificateRefs: [{name: site}]}}
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: shop, name: settings}
data: {ngrok: "true", accessLog: "true"}
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: shop, name: staff}
data: {ca.crt: GENERATED}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {namespace: shop, name: site}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {namespace: shop, name: shop}
spec:
  parentRefs: [{name: edge}]
  hostnames: [strict.example.com, lax.example.com, broken.example.com]
  rules: [{}]
