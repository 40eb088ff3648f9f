# Publishes the Service "shop" as shop.example.com through a Cloudflare tunnel.
# Apply cloudflare-token.yaml first, and fill in the variable with envsubst.
apiVersion: networking.cfargotunnel.com/v1alpha2
kind: Tunnel
metadata:
  name: edge
spec:
  newTunnel:
    name: edge
  cloudflare:
    domain: example.com
    accountId: "${CLOUDFLARE_ACCOUNT_ID}"
    secret: cloudflare
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector:
    app: shop
  ports:
    - port: 80
---
apiVersion: networking.cfargotunnel.com/v1alpha1
kind: TunnelBinding
metadata:
  name: shop
subjects:
  - name: shop
tunnelRef:
  kind: Tunnel
  name: edge
