# promtool test rules observability/alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: the last replica stops, and another starts
    interval: 1m
    input_series:
      - series: 'warren_replicas{instance="a"}'
        values: 2x4 stale
      - series: 'warren_replicas{instance="b"}'
        values: 2x4 1x4 0x9 1x5
    alert_rule_test:
      - {alertname: WarrenNoReplicaAlive, eval_time: 9m}
      - alertname: WarrenNoReplicaAlive
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of the hub is alive, or none can be scraped.
              description: Traffic still flows, but no change is applied and no hostname fails over.
              runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrennoreplicaalive
      - {alertname: WarrenNoReplicaAlive, eval_time: 22m}

  - name: east stays unowned; west is only moving, and north only seems unowned to one replica
    interval: 1m
    input_series:
      - series: 'warren_cluster_unowned{instance="a", cluster="east"}'
        values: 1x5 stale
      - series: 'warren_cluster_unowned{instance="b", cluster="east"}'
        values: 1x5 stale
      - series: 'warren_cluster_unowned{instance="a", cluster="west"}'
        values: _x3 1 stale
      - series: 'warren_cluster_unowned{instance="a", cluster="north"}'
        values: 1x9
      - series: 'warren_cluster_owned{instance="b", cluster="north"}'
        values: 1x9
    alert_rule_test:
      - {alertname: WarrenClusterUnowned, eval_time: 1m}
      - alertname: WarrenClusterUnowned
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: east}
            exp_annotations:
              summary: No replica owns cluster east.
              description: Nothing is reconciled there. Look for refused Leases in the replicas' logs.
              runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrenclusterunowned
      - {alertname: WarrenClusterUnowned, eval_time: 7m}

  - name: the relay of lab is gone under two owners, that of shop reconnects, and factory has yet to join
    interval: 1m
    input_series:
      - series: 'warren_relay_connected{instance="a", cluster="lab"}'
        values: 1 0x2 stale
      - series: 'warren_relay_connected{instance="b", cluster="lab"}'
        values: _x4 0x4 1x3
      - series: 'warren_cluster_ready{instance="b", cluster="lab", reason="Unreachable"}'
        values: _ 0x7 stale
      - series: 'warren_relay_connected{instance="a", cluster="shop"}'
        values: 1 0x2 1x8
      - series: 'warren_cluster_ready{instance="a", cluster="factory", reason="NotJoined"}'
        values: 0x12
    alert_rule_test:
      - {alertname: WarrenRelayDisconnected, eval_time: 5m}
      - alertname: WarrenRelayDisconnected
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: lab}
            exp_annotations:
              summary: The relay of cluster lab is not connected to the hub.
              description: What runs there keeps serving if the site is online, but no change is applied.
              runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrenrelaydisconnected
      - {alertname: WarrenClusterUnreachable, eval_time: 7m}
      - {alertname: WarrenRelayDisconnected, eval_time: 10m}

  - name: east stays out of reach under two owners and two reasons, while west is suspended
    interval: 1m
    input_series:
      - series: 'warren_cluster_ready{instance="a", cluster="east", reason="Unreachable"}'
        values: 0x2 stale
      - series: 'warren_cluster_ready{instance="b", cluster="east", reason="Unauthorized"}'
        values: _x3 0x4 stale
      - series: 'warren_cluster_ready{instance="b", cluster="east", reason="Connected"}'
        values: _x8 1x3
      - series: 'warren_cluster_ready{instance="a", cluster="west", reason="Suspended"}'
        values: 0x11
    alert_rule_test:
      - {alertname: WarrenClusterUnreachable, eval_time: 4m}
      - alertname: WarrenClusterUnreachable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east}
            exp_annotations:
              summary: The hub cannot serve cluster east.
              description: Run `warren status east` for the cause and the remedy.
              runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrenclusterunreachable
      - {alertname: WarrenClusterUnreachable, eval_time: 9m}

  - name: the renewal of east's token fails under two owners and then works, while west's fails once
    interval: 1m
    input_series:
      - series: 'warren_cluster_token_renewal_failing{instance="a", cluster="east"}'
        values: 1x7 stale
      - series: 'warren_cluster_token_renewal_failing{instance="b", cluster="east"}'
        values: _x8 1x10 0x5
      - series: 'warren_cluster_token_renewal_failing{instance="a", cluster="west"}'
        values: 0x14 1x2 0x6
    alert_rule_test:
      - {alertname: WarrenTokenNotRenewed, eval_time: 14m}
      - alertname: WarrenTokenNotRenewed
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east}
            exp_annotations:
              summary: The hub cannot renew its token for cluster east.
              description: Once the token expires the hub is locked out. Run `warren check east` for the date and the cause.
              runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrentokennotrenewed
      - {alertname: WarrenTokenNotRenewed, eval_time: 21m}

  - name: east goes to and fro, while west sees one upgrade
    interval: 1m
    input_series:
      - series: 'warren_cluster_epoch{instance="a", cluster="east"}'
        values: 1 stale 3 stale 5 stale 7 stale 9 stale 11 stale 13x50
      - series: 'warren_cluster_epoch{instance="b", cluster="east"}'
        values: _ 2 stale 4 stale 6 stale 8 stale 10 stale 12 stale
      - series: 'warren_cluster_epoch{instance="a", cluster="west"}'
        values: 40+1x5 45x50
    alert_rule_test:
      - {alertname: WarrenOwnershipFlapping, eval_time: 8m}
      - alertname: WarrenOwnershipFlapping
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east}
            exp_annotations:
              summary: Cluster east has changed owner 12 times in 30 minutes.
              description: Replicas are restarting, or are too slow to renew their heartbeats.
              runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrenownershipflapping
      - {alertname: WarrenOwnershipFlapping, eval_time: 45m}

  - name: each replica reports the hub's account, and objects that only wait raise nothing
    interval: 1m
    input_series:
      - series: 'warren_objects_not_ready{instance="a", kind="ProviderAccount", outcome="stalled", reason="InvalidSpec"}'
        values: 1x20 stale
      - series: 'warren_objects_not_ready{instance="b", kind="ProviderAccount", outcome="stalled", reason="InvalidSpec"}'
        values: 1x20 stale
      - series: 'warren_objects_not_ready{instance="a", cluster="east", kind="Service", outcome="waiting", reason="WaitingForAgent"}'
        values: 3x30
      - series: 'warren_objects_not_ready{instance="a", cluster="east", kind="Tunnel", outcome="stalled", reason="CredentialRefused"}'
        values: 1x30
    alert_rule_test:
      - {alertname: WarrenObjectsStalled, eval_time: 14m}
      - alertname: WarrenObjectsStalled
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, kind: ProviderAccount, reason: InvalidSpec}
            exp_annotations:
              summary: 1 of kind ProviderAccount in the hub stalled with InvalidSpec.
              description: Only their user can fix them. `warren status` names them, with the remedy.
              runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrenobjectsstalled
      - {alertname: WarrenObjectsStalled, eval_time: 22m}

  - name: one replica's budget stays empty, while another provider's only dips
    interval: 1m
    input_series:
      - series: 'warren_provider_budget_remaining_ratio{instance="a", provider="cloudflare"}'
        values: 0.02x15 1x10
      - series: 'warren_provider_budget_remaining_ratio{instance="b", provider="cloudflare"}'
        values: 1x26
      - series: 'warren_provider_budget_remaining_ratio{instance="a", provider="ngrok"}'
        values: 1x4 0x5 1x15
    alert_rule_test:
      - {alertname: WarrenProviderBudgetLow, eval_time: 9m}
      - alertname: WarrenProviderBudgetLow
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, provider: cloudflare}
            exp_annotations:
              summary: A credential has all but used up its calls to cloudflare.
              description: Changes and failovers wait for their turn.
              runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrenproviderbudgetlow
      - {alertname: WarrenProviderBudgetLow, eval_time: 20m}

  - name: a token is refused until it is replaced
    interval: 1m
    input_series:
      - series: 'warren_objects_not_ready{instance="a", cluster="east", kind="Tunnel", outcome="stalled", reason="CredentialRefused"}'
        values: 2x9 stale
      - series: 'warren_objects_not_ready{instance="a", cluster="west", kind="Tunnel", outcome="stalled", reason="Invalid"}'
        values: 1x15
    alert_rule_test:
      - {alertname: WarrenCredentialRefused, eval_time: 4m}
      - alertname: WarrenCredentialRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: east, kind: Tunnel}
            exp_annotations:
              summary: A provider refuses the credential of a Tunnel in east.
              description: Nothing that uses it can be changed, repaired or failed over.
              runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrencredentialrefused
      - {alertname: WarrenCredentialRefused, eval_time: 11m}

  - name: two replicas see one hostname down
    interval: 1m
    input_series:
      - series: 'warren_shared_hostname_unhealthy{instance="a", hostname="shop.example.com"}'
        values: 1x5 stale
      - series: 'warren_shared_hostname_unhealthy{instance="b", hostname="shop.example.com"}'
        values: 1x5 stale
    alert_rule_test:
      - {alertname: WarrenHostnameUnhealthy, eval_time: 1m}
      - alertname: WarrenHostnameUnhealthy
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, hostname: shop.example.com}
            exp_annotations:
              summary: shop.example.com has no healthy cluster.
              description: Its requests are failing, and there is nowhere to move it.
              runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrenhostnameunhealthy
      - {alertname: WarrenHostnameUnhealthy, eval_time: 7m}

  - name: a certificate with three days left is renewed, and one with a month left raises nothing
    interval: 1m
    input_series:
      - series: 'warren_certificate_expiration_timestamp_seconds{instance="a", cluster="east", namespace="shop", secret="tls"}'
        values: 259200x20 7776000x10
      - series: 'warren_certificate_expiration_timestamp_seconds{instance="a", cluster="east", namespace="blog", secret="tls"}'
        values: 2592000x30
    alert_rule_test:
      - {alertname: WarrenCertificateExpiring, eval_time: 14m}
      - alertname: WarrenCertificateExpiring
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east, namespace: shop, secret: tls}
            exp_annotations:
              summary: The certificate in shop/tls in east has under a week left.
              description: It was not renewed in the vault, or the new version has not been synced.
              runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrencertificateexpiring
      - {alertname: WarrenCertificateExpiring, eval_time: 22m}
