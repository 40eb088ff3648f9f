# A tunnel with the hub's credential.
apiVersion: networking.cfargotunnel.com/v1alpha2
kind: Tunnel
metadata: {name: "${NAME}"}
spec:
  newTunnel: {name: "${NAME}"}
  cloudflare: {domain: example.com}
  size: 1
