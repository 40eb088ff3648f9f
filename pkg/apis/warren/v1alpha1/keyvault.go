package v1alpha1

// KeyVaultSettings say how a cluster gets certificates from Azure Key Vault.
type KeyVaultSettings struct{}
