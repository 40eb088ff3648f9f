# Stands in for the CRD of AKS's application routing add-on.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nginxingresscontrollers.approuting.kubernetes.azure.com
spec:
  group: approuting.kubernetes.azure.com
  scope: Cluster
  names:
    kind: NginxIngressController
    plural: nginxingresscontrollers
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
