# Lets clusters labelled env=demo publish below example.com, and share hostnames,
# with a token that stays on the hub. Fill in the variables with envsubst.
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
    - clusterSelector:
        matchLabels:
          env: demo
      hostnames: ["*.example.com"]
      allowSharing: true
