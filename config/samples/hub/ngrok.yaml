# An ngrok API key that stays on the hub. Fill in the variable with envsubst.
apiVersion: v1
kind: Secret
metadata:
  name: ngrok
stringData:
  NGROK_API_KEY: "${NGROK_API_KEY}"
---
apiVersion: warren.dev/v1alpha1
kind: ProviderAccount
metadata:
  name: ngrok
spec:
  provider: ngrok
  secretRef:
    name: ngrok
  grants:
    # A MemberCluster takes its labels from its kubeconfig Secret.
    - clusterSelector:
        matchLabels:
          env: demo
