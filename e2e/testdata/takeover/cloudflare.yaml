# The account in which cloudflare-operator ran objects.yaml. The tokens are made up.
account: c0ffee00c0ffee00c0ffee00c0ffee00
zones:
  d00dfeedd00dfeedd00dfeedd00dfeed: example.com
tunnels:
  - name: depot
    config_src: local
    token: eyJhIjoiYzBmZmVlMDBjMGZmZWUwMGMwZmZlZTAwYzBmZmVlMDAiLCJ0IjoiMGEwYTBhMGEtMDAwMC00MDAwLTgwMDAtMDAwMDAwMDAwMDAxIiwicyI6IlpHVndiM1JrWlhCdmRHUmxjRzkwWkdWd2IzUmtaWEJ2ZEdSbGNHOTBaR1U9In0=
  - name: campus
    config_src: local
    token: eyJhIjoiYzBmZmVlMDBjMGZmZWUwMGMwZmZlZTAwYzBmZmVlMDAiLCJ0IjoiMGIwYjBiMGItMDAwMC00MDAwLTgwMDAtMDAwMDAwMDAwMDAyIiwicyI6IlkyRnRjSFZ6WTJGdGNIVnpZMkZ0Y0hWelkyRnRjSFZ6WTJGdGNIVnpZMkU9In0=
records:
  d00dfeedd00dfeedd00dfeedd00dfeed:
    - {id: '00000000000000000000000000000001', type: CNAME, name: 'till.example.com', content: 0a0a0a0a-0000-4000-8000-000000000001.cfargotunnel.com, proxied: true, ttl: 1, comment: Managed by cloudflare-operator}
    - id: '00000000000000000000000000000002'
      type: TXT
      name: _managed.till.example.com
      ttl: 1
      content: '{"DnsId":"00000000000000000000000000000001","TunnelName":"depot","TunnelId":"0a0a0a0a-0000-4000-8000-000000000001"}'
    - {id: '00000000000000000000000000000003', type: CNAME, name: 'ledger.example.com', content: 0a0a0a0a-0000-4000-8000-000000000001.cfargotunnel.com, proxied: true, ttl: 1, comment: Managed by cloudflare-operator}
    # The dashboard has quoted this one.
    - id: '00000000000000000000000000000004'
      type: TXT
      name: _managed.ledger.example.com
      ttl: 1
      content: '"{\"DnsId\":\"00000000000000000000000000000003\",\"TunnelName\":\"depot\",\"TunnelId\":\"0a0a0a0a-0000-4000-8000-000000000001\"}"'
    - {id: '00000000000000000000000000000005', type: CNAME, name: '*.lab.example.com', content: 0b0b0b0b-0000-4000-8000-000000000002.cfargotunnel.com, proxied: true, ttl: 1, comment: Managed by cloudflare-operator}
    - id: '00000000000000000000000000000006'
      type: TXT
      name: _managed.*.lab.example.com
      ttl: 1
      content: '{"DnsId":"00000000000000000000000000000005","TunnelName":"campus","TunnelId":"0b0b0b0b-0000-4000-8000-000000000002"}'
    - {id: '00000000000000000000000000000007', type: CNAME, name: 'wiki.lab.example.com', content: 0b0b0b0b-0000-4000-8000-000000000002.cfargotunnel.com, proxied: true, ttl: 1, comment: Managed by cloudflare-operator}
    # And split this one.
    - id: '00000000000000000000000000000008'
      type: TXT
      name: _managed.wiki.lab.example.com
      ttl: 1
      content: '"{\"DnsId\":\"00000000000000000000000000000007\",\"Tunnel" "Name\":\"campus\",\"TunnelId\":\"0b0b0b0b-0000-4000-8000-000000000002\"}"'
