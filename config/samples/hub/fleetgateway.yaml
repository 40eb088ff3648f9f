# Serves Ingresses of the class "public" in clusters labelled env=demo,
# and publishes them with the ProviderAccount of cloudflare.yaml.
apiVersion: warren.dev/v1alpha1
kind: FleetGateway
metadata:
  name: public
spec:
  clusterSelector:
    matchLabels:
      env: demo
  providerAccount: cloudflare
