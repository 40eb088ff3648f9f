# Prometheus, Tempo and Grafana for the demo and Tilt; see docs/observability.md.
#
# The fleet listens only on loopback, so these share the host's network, and
# listen only on loopback too.
name: warren-observability

services:
  prometheus:
    image: prom/prometheus:v3.5.0
    network_mode: host
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --web.listen-address=127.0.0.1:9090
      - --enable-feature=exemplar-storage
    volumes:
      - ./local/prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ./alerts.yaml:/etc/alerts.yaml:ro

  tempo:
    image: grafana/tempo:2.8.2
    network_mode: host
    command: [-config.file=/etc/tempo.yaml]
    volumes:
      - ./local/tempo.yaml:/etc/tempo.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    network_mode: host
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor # Viewers may not open Explore.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/warren/dashboards/fleet.json
    volumes:
      - ./local/datasources.yaml:/etc/grafana/provisioning/datasources/warren.yaml:ro
      - ./local/dashboards.yaml:/etc/grafana/provisioning/dashboards/warren.yaml:ro
      - ./dashboards:/etc/warren/dashboards:ro
