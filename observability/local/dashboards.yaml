apiVersion: 1
providers:
  - name: warren
    folder: Warren
    type: file
    options:
      path: /etc/warren/dashboards
