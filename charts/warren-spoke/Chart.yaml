apiVersion: v2
name: warren-spoke
description: The ServiceAccount, RBAC and CRDs that a Warren hub needs in a spoke
type: application
version: 0.1.0
appVersion: v0.1.0
keywords: [multicluster, cloudflare, ngrok, tunnel]
