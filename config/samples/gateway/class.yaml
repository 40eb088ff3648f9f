# Apply this once in each spoke, after Gateway API's CRDs.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: warren
spec:
  controllerName: warren.dev/gateway-controller
