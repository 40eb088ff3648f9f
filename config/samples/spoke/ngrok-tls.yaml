# Passes TLS for a hostname through to the pods, for two ranges less one address.
apiVersion: ngrok.k8s.ngrok.com/v1alpha1
kind: NgrokTrafficPolicy
metadata:
  name: blocklist
spec:
  policy:
    on_tcp_connect:
      - actions:
          - type: restrict-ips
            config:
              allow: [0.0.0.0/0]
              deny: [192.0.2.13/32]
---
apiVersion: v1
kind: Service
metadata:
  name: broker
  annotations:
    ngrok.com/url: tls://broker.ngrok.app
    ngrok.com/traffic-policy: blocklist
spec:
  type: LoadBalancer
  loadBalancerClass: ngrok
  allocateLoadBalancerNodePorts: false
  loadBalancerSourceRanges: [192.0.2.0/24, 198.51.100.0/24]
  selector:
    app: broker
  ports:
    - port: 8883
