# The token needs the permissions "Cloudflare Tunnel: Edit", "Zone: Read" and
# "DNS: Edit". Fill in the variables with envsubst.
apiVersion: v1
kind: Secret
metadata:
  name: cloudflare
stringData:
  CLOUDFLARE_API_TOKEN: "${CLOUDFLARE_API_TOKEN}"
