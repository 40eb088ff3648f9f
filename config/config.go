// Package config embeds the generated manifests, so that the binary installs
// exactly the CRDs it was built with.
package config

import "embed"

// CRDs holds one CustomResourceDefinition per file, as crd/*.yaml.
//
//go:embed crd/*.yaml
var CRDs embed.FS
