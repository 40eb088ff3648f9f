apiVersion: v2
name: warren
description: A hub that gives every cluster in a fleet a way in from the internet
type: application
version: 0.1.0
appVersion: v0.1.0
# Webhook match conditions and the sleep hook need 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [multicluster, cloudflare, ngrok, tunnel]
