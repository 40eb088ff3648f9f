# What the Tiltfile changes in the chart.
logLevel: debug
metrics:
  secure: false
securityContext:
  readOnlyRootFilesystem: false
