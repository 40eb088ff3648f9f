# Gives a TCP port a reserved ngrok address, which appears in the Service's status
# once the agent serves it. The key comes from a ProviderAccount on the hub.
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  type: LoadBalancer
  loadBalancerClass: ngrok
  allocateLoadBalancerNodePorts: false
  selector:
    app: web
  ports:
    - port: 80
