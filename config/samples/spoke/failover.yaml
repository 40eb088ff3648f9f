# Offers www.example.com from this cluster, with the hub's credential. Apply it to
# each cluster with its own priority: the lowest healthy one serves.
apiVersion: networking.cfargotunnel.com/v1alpha2
kind: Tunnel
metadata:
  name: public
spec:
  newTunnel:
    name: public
  cloudflare:
    domain: example.com
---
apiVersion: v1
kind: Service
metadata:
  name: www
spec:
  selector:
    app: www
  ports:
    - port: 80
---
apiVersion: networking.cfargotunnel.com/v1alpha1
kind: TunnelBinding
metadata:
  name: www
  annotations:
    warren.dev/failover-priority: "${PRIORITY}"
subjects:
  - name: www
tunnelRef:
  kind: Tunnel
  name: public
