# What cloudflare-operator leaves in a cluster, with three of its quirks: depot's
# noTlsVerify is cancelled by each rule, a deleted binding's rule is still there,
# and campus's wildcard shadows an exact name.
items:
  - apiVersion: networking.cfargotunnel.com/v1alpha2
    kind: Tunnel
    metadata:
      name: depot
      namespace: retail
      finalizers: [cfargotunnel.com/finalizer]
      labels: &depot-labels
        cfargotunnel.com/app: cloudflared
        cfargotunnel.com/domain: example.com
        cfargotunnel.com/id: 0a0a0a0a-0000-4000-8000-000000000001
        cfargotunnel.com/is-cluster-tunnel: "false"
        cfargotunnel.com/name: depot
        cfargotunnel.com/tunnel: depot
    spec:
      newTunnel: {name: depot}
      noTlsVerify: true
      cloudflare: {domain: example.com, secret: api, accountId: c0ffee00c0ffee00c0ffee00c0ffee00, CLOUDFLARE_API_TOKEN: CLOUDFLARE_API_TOKEN}
    status: {accountId: c0ffee00c0ffee00c0ffee00c0ffee00, zoneId: d00dfeedd00dfeedd00dfeedd00dfeed, tunnelId: 0a0a0a0a-0000-4000-8000-000000000001, tunnelName: depot}
  - {apiVersion: v1, kind: Secret, metadata: {name: api, namespace: retail}, data: {CLOUDFLARE_API_TOKEN: ""}}
  - apiVersion: v1
    kind: Secret
    metadata: &depot-child
      name: depot
      namespace: retail
      labels: *depot-labels
      ownerReferences: [{apiVersion: networking.cfargotunnel.com/v1alpha2, kind: Tunnel, name: depot, controller: true}]
    stringData:
      credentials.json: '{"AccountTag":"c0ffee00c0ffee00c0ffee00c0ffee00","TunnelID":"0a0a0a0a-0000-4000-8000-000000000001","TunnelName":"depot","TunnelSecret":"ZGVwb3RkZXBvdGRlcG90ZGVwb3RkZXBvdGRlcG90ZGU="}'
  - apiVersion: v1
    kind: ConfigMap
    metadata: *depot-child
    data:
      config.yaml: |
        tunnel: 0a0a0a0a-0000-4000-8000-000000000001
        credentials-file: /etc/cloudflared/creds/credentials.json
        originRequest: {noTLSVerify: true}
        ingress:
          - {hostname: 'ledger.example.com', service: 'https://ledger.retail.svc:443', originRequest: {noTLSVerify: false, http2Origin: false, proxyAddress: 127.0.0.1, proxyPort: 0, proxyType: ''}}
          - {hostname: 'stale.example.com', service: 'http://stale.retail.svc:80', originRequest: {noTLSVerify: false, http2Origin: false, proxyAddress: 127.0.0.1, proxyPort: 0, proxyType: ''}}
          - {hostname: 'till.example.com', service: 'http://till.retail.svc:80', originRequest: {noTLSVerify: false, http2Origin: false, proxyAddress: 127.0.0.1, proxyPort: 0, proxyType: ''}}
          - {hostname: 'vpn.example.com', service: 'tcp://vpn:1194', originRequest: {noTLSVerify: false, http2Origin: false, proxyAddress: 127.0.0.1, proxyPort: 0, proxyType: ''}}
          - service: http_status:404
  - apiVersion: apps/v1
    kind: Deployment
    metadata: *depot-child
    spec:
      selector: {matchLabels: *depot-labels}
      template:
        metadata: {labels: *depot-labels}
        spec: {containers: [{name: cloudflared, image: "cloudflare/cloudflared:latest"}]}
  - apiVersion: networking.cfargotunnel.com/v1alpha2
    kind: ClusterTunnel
    metadata:
      name: campus
      finalizers: [cfargotunnel.com/finalizer]
      labels: &campus-labels
        cfargotunnel.com/app: cloudflared
        cfargotunnel.com/domain: example.com
        cfargotunnel.com/id: 0b0b0b0b-0000-4000-8000-000000000002
        cfargotunnel.com/is-cluster-tunnel: "false"
        cfargotunnel.com/name: campus
        cfargotunnel.com/tunnel: campus
    spec:
      newTunnel: {name: campus}
      cloudflare: {domain: example.com, secret: api, accountId: c0ffee00c0ffee00c0ffee00c0ffee00, CLOUDFLARE_API_TOKEN: CLOUDFLARE_API_TOKEN}
    status: {accountId: c0ffee00c0ffee00c0ffee00c0ffee00, zoneId: d00dfeedd00dfeedd00dfeedd00dfeed, tunnelId: 0b0b0b0b-0000-4000-8000-000000000002, tunnelName: campus}
  - {apiVersion: v1, kind: Secret, metadata: {name: api, namespace: cloudflare-operator-system}, data: {CLOUDFLARE_API_TOKEN: ""}}
  - apiVersion: v1
    kind: Secret
    metadata: &campus-child
      name: campus
      namespace: cloudflare-operator-system
      labels: *campus-labels
      ownerReferences: [{apiVersion: networking.cfargotunnel.com/v1alpha2, kind: ClusterTunnel, name: campus, controller: true}]
    stringData:
      credentials.json: '{"AccountTag":"c0ffee00c0ffee00c0ffee00c0ffee00","TunnelID":"0b0b0b0b-0000-4000-8000-000000000002","TunnelName":"campus","TunnelSecret":"Y2FtcHVzY2FtcHVzY2FtcHVzY2FtcHVzY2FtcHVzY2E="}'
  - apiVersion: v1
    kind: ConfigMap
    metadata: *campus-child
    data:
      config.yaml: |
        tunnel: 0b0b0b0b-0000-4000-8000-000000000002
        credentials-file: /etc/cloudflared/creds/credentials.json
        originRequest: {noTLSVerify: false}
        ingress:
          - {hostname: '*.lab.example.com', service: 'http://till.retail.svc:80', originRequest: {noTLSVerify: false, http2Origin: false, proxyAddress: 127.0.0.1, proxyPort: 0, proxyType: ''}}
          - {hostname: 'wiki.lab.example.com', service: 'http://wiki:8080', originRequest: {noTLSVerify: false, http2Origin: false, proxyAddress: 127.0.0.1, proxyPort: 0, proxyType: ''}}
          - service: http_status:404
  - apiVersion: apps/v1
    kind: Deployment
    metadata: *campus-child
    spec:
      selector: {matchLabels: *campus-labels}
      template:
        metadata: {labels: *campus-labels}
        spec: {containers: [{name: cloudflared, image: "cloudflare/cloudflared:latest"}]}
  - {apiVersion: v1, kind: Service, metadata: {name: till, namespace: retail}, spec: {ports: [{port: 80}]}}
  - {apiVersion: v1, kind: Service, metadata: {name: ledger, namespace: retail}, spec: {ports: [{port: 443}]}}
  - apiVersion: networking.cfargotunnel.com/v1alpha1
    kind: TunnelBinding
    metadata: {name: till, namespace: retail, finalizers: [cfargotunnel.com/finalizer]}
    subjects: [{name: till}]
    tunnelRef: {kind: Tunnel, name: depot}
    status: {hostnames: 'till.example.com', services: [{hostname: 'till.example.com', target: 'http://till.retail.svc:80'}]}
  - apiVersion: networking.cfargotunnel.com/v1alpha1
    kind: TunnelBinding
    metadata: {name: ledger, namespace: retail, finalizers: [cfargotunnel.com/finalizer]}
    subjects: [{name: ledger}]
    tunnelRef: {kind: Tunnel, name: depot}
    status: {hostnames: 'ledger.example.com', services: [{hostname: 'ledger.example.com', target: 'https://ledger.retail.svc:443'}]}
  - apiVersion: networking.cfargotunnel.com/v1alpha1
    kind: TunnelBinding
    metadata: {name: vpn, namespace: retail}
    subjects: [{name: vpn, spec: {target: 'tcp://vpn:1194'}}]
    tunnelRef: {kind: Tunnel, name: depot, disableDNSUpdates: true}
    status: {hostnames: 'vpn.example.com', services: [{hostname: 'vpn.example.com', target: 'http_status:404'}]}
  - apiVersion: networking.cfargotunnel.com/v1alpha1
    kind: TunnelBinding
    metadata: {name: lab, namespace: retail, finalizers: [cfargotunnel.com/finalizer]}
    subjects: [{name: till, spec: {fqdn: '*.lab.example.com'}}]
    tunnelRef: {kind: ClusterTunnel, name: campus}
    status: {hostnames: '*.lab.example.com', services: [{hostname: '*.lab.example.com', target: 'http://till.retail.svc:80'}]}
  - apiVersion: networking.cfargotunnel.com/v1alpha1
    kind: TunnelBinding
    metadata: {name: wiki, namespace: retail, finalizers: [cfargotunnel.com/finalizer]}
    subjects: [{name: wiki, spec: {fqdn: wiki.lab.example.com, target: 'http://wiki:8080'}}]
    tunnelRef: {kind: ClusterTunnel, name: campus}
    status: {hostnames: 'wiki.lab.example.com', services: [{hostname: 'wiki.lab.example.com', target: 'http_status:404'}]}
