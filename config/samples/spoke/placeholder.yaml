# The Secrets Store CSI driver syncs a Secret only while a pod mounts its class.
# The annotation has Warren keep such a pod.
apiVersion: secrets-store.csi.x-k8s.io/v1
kind: SecretProviderClass
metadata:
  name: shop-tls
  annotations:
    warren.dev/placeholder: "true"
spec:
  provider: azure
  parameters:
    keyvaultName: example-vault
    tenantId: 00000000-0000-0000-0000-000000000000
    useVMManagedIdentity: "true"
    objects: |
      array:
        - |
          objectName: shop
          objectType: secret
  secretObjects:
    - secretName: shop-tls
      type: kubernetes.io/tls
      data:
        - key: tls.crt
          objectName: shop
        - key: tls.key
          objectName: shop
