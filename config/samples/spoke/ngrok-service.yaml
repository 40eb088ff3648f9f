# Gives a TCP port a reserved ngrok address, which appears in the annotation
# ngrok.com/computed-url. The key comes from a ProviderAccount on the hub.
apiVersion: v1
kind: Service
metadata:
  name: postgres
spec:
  type: LoadBalancer
  loadBalancerClass: ngrok
  selector:
    app: postgres
  ports:
    - port: 5432
