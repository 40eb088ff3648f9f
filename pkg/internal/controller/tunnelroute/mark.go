package tunnelroute

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-operator/warren/pkg/internal/names"
)

const markPrefix = "warren/1 "

// mark is the comment that makes a DNS record a Tunnel's. It is stored at
// Cloudflare, so it must never change, and a free plan allows it 100 characters.
//
// It names the object rather than the tunnel's ID, so that the records of a
// tunnel that had to be re-created are repointed in place.
func mark(hubID string, cluster types.UID, tunnel types.NamespacedName) string {
	return fmt.Sprintf("%shub=%s cluster=%s owner=%s",
		markPrefix, hubID, names.Digest(string(cluster)), names.Digest("Tunnel", tunnel.Namespace, tunnel.Name))
}

func describeOwner(comment string) string {
	if strings.HasPrefix(comment, markPrefix) {
		return "belongs to another Tunnel"
	}
	return "Warren did not create"
}
