# A Cloudflare token that stays on the hub. It needs the permissions
# "Cloudflare Tunnel: Edit" and "DNS: Edit". Fill in the variables with envsubst.
apiVersion: v1
kind: Secret
metadata:
  name: cloudflare
stringData:
  CLOUDFLARE_API_TOKEN: "${CLOUDFLARE_API_TOKEN}"
---
apiVersion: warren.dev/v1alpha1
kind: ProviderAccount
metadata:
  name: cloudflare
spec:
  provider: cloudflare
  accountId: "${CLOUDFLARE_ACCOUNT_ID}"
  secretRef:
    name: cloudflare
  grants:
    # A MemberCluster takes its labels from its kubeconfig Secret.
    - clusterSelector:
        matchLabels:
          env: demo
      hostnames: ["*.example.com"]
