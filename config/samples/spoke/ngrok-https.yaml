# Serves HTTPS at ngrok's edge, and forwards to a Service through an internal endpoint.
apiVersion: ngrok.k8s.ngrok.com/v1alpha1
kind: CloudEndpoint
metadata:
  name: shop
spec:
  url: https://shop.ngrok.app
  trafficPolicy:
    inline:
      on_http_request:
        - actions:
            - type: forward-internal
              config:
                url: https://shop.internal
---
apiVersion: ngrok.k8s.ngrok.com/v1alpha1
kind: AgentEndpoint
metadata:
  name: shop
spec:
  url: https://shop.internal
  upstream:
    url: http://shop:80
