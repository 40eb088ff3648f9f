// Package features is the one list of Warren's features. Only pkg/cli and the generator of the
// charts' RBAC import it, and they hand the list to the packages that need it.
package features

import (
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/gateway"
	"github.com/warren-operator/warren/pkg/internal/ngrok"
	"github.com/warren-operator/warren/pkg/internal/vault"
)

// All is in the order in which flags, permissions and reports show the features.
var All = feature.List{cloudflare.Feature, ngrok.Feature, vault.Feature, gateway.Feature, gateway.IngressFeature}
