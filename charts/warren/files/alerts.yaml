# Prometheus rules for one Warren hub. Each alert has an entry in docs/runbooks.md,
# and a case in alerts_test.yaml.
groups:
  - name: warren
    rules:
      - alert: WarrenNoReplicaAlive
        expr: absent(warren_replicas > 0)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No replica of the hub is alive, or none can be scraped.
          description: Traffic still flows, but no change is applied and no hostname fails over.
          runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrennoreplicaalive

      - alert: WarrenClusterUnowned
        # A replica that is cut off from the hub may be looking at the past.
        expr: max by (cluster) (warren_cluster_unowned) unless on (cluster) warren_cluster_owned
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No replica owns cluster {{ $labels.cluster }}.
          description: Nothing is reconciled there. Look for refused Leases in the replicas' logs.
          runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrenclusterunowned

      - alert: WarrenClusterUnreachable
        # The reason is left out of the labels, so that a change of it does not restart the clock. A relay that is gone has its own alert.
        expr: |
          max by (cluster) (warren_cluster_ready{reason!~"Suspended|NotJoined"}) == 0
            unless max by (cluster) (warren_relay_connected) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The hub cannot serve cluster {{ $labels.cluster }}.
          description: Run `warren status {{ $labels.cluster }}` for the cause and the remedy.
          runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrenclusterunreachable

      - alert: WarrenTokenNotRenewed
        expr: max by (cluster) (warren_cluster_token_renewal_failing) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The hub cannot renew its token for cluster {{ $labels.cluster }}.
          description: Once the token expires the hub is locked out. Run `warren check {{ $labels.cluster }}` for the date and the cause.
          runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrentokennotrenewed

      - alert: WarrenRelayDisconnected
        expr: max by (cluster) (warren_relay_connected) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The relay of cluster {{ $labels.cluster }} is not connected to the hub.
          description: What runs there keeps serving if the site is online, but no change is applied.
          runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrenrelaydisconnected

      - alert: WarrenOwnershipFlapping
        # Upgrading three replicas can move a cluster several times.
        expr: |
          max by (cluster) (max_over_time(warren_cluster_epoch[30m]))
            - min by (cluster) (min_over_time(warren_cluster_epoch[30m])) >= 10
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Cluster {{ $labels.cluster }} has changed owner {{ $value }} times in 30 minutes.
          description: Replicas are restarting, or are too slow to renew their heartbeats.
          runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrenownershipflapping

      - alert: WarrenObjectsStalled
        # The two reasons that are left out have alerts of their own.
        expr: max by (cluster, kind, reason) (warren_objects_not_ready{outcome="stalled", reason!~"CredentialRefused|CertificateExpiring"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} of kind {{ $labels.kind }} in {{ or $labels.cluster "the hub" }} stalled with {{ $labels.reason }}.'
          description: Only their user can fix them. `warren status` names them, with the remedy.
          runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrenobjectsstalled

      - alert: WarrenProviderBudgetLow
        expr: min by (provider) (avg_over_time(warren_provider_budget_remaining_ratio[5m])) < 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A credential has all but used up its calls to {{ $labels.provider }}.
          description: Changes and failovers wait for their turn.
          runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrenproviderbudgetlow

      - alert: WarrenCredentialRefused
        expr: max by (cluster, kind) (warren_objects_not_ready{reason="CredentialRefused"}) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A provider refuses the credential of a {{ $labels.kind }} in {{ or $labels.cluster "the hub" }}.
          description: Nothing that uses it can be changed, repaired or failed over.
          runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrencredentialrefused

      - alert: WarrenHostnameUnhealthy
        expr: max by (hostname) (warren_shared_hostname_unhealthy)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.hostname }} has no healthy cluster.'
          description: Its requests are failing, and there is nowhere to move it.
          runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrenhostnameunhealthy

      - alert: WarrenCertificateExpiring
        expr: max by (cluster, namespace, secret) (warren_certificate_expiration_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The certificate in {{ $labels.namespace }}/{{ $labels.secret }} in {{ $labels.cluster }} has under a week left.
          description: It was not renewed in the vault, or the new version has not been synced.
          runbook_url: https://github.com/warren-operator/warren/blob/main/docs/runbooks.md#warrencertificateexpiring
