global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [../alerts.yaml]

scrape_configs:
  # A replica's port changes at each start. The fleet redirects to it from an address that lasts.
  - job_name: warren
    static_configs:
      - targets: [warren-0, warren-1, warren-2]
    relabel_configs:
      - source_labels: [__address__]
        target_label: instance
      - source_labels: [__address__]
        target_label: __metrics_path__
        replacement: /replicas/$1/metrics
      - target_label: __address__
        replacement: 127.0.0.1:10351
