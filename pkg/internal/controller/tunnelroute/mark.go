package tunnelroute

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/stamp"
)

const markPrefix = "warren/1 "

// marks are the comments that make a DNS record a Tunnel's. The first is the one
// to write, and the rest are those of hubs that this one replaces.
type marks []string

// marksOf names the object rather than the tunnel's ID, so that the records of
// a tunnel that had to be re-created are repointed in place. The form is stored
// at Cloudflare and must never change; a free plan allows it 100 characters.
func marksOf(hub stamp.Identity, cluster types.UID, tunnel types.NamespacedName) marks {
	var all marks
	for _, id := range append([]string{hub.ID}, hub.Former...) {
		all = append(all, fmt.Sprintf("%shub=%s cluster=%s owner=%s",
			markPrefix, id, names.Digest(string(cluster)), names.Digest(TunnelKind, tunnel.Namespace, tunnel.Name)))
	}
	return all
}

func (m marks) current() string { return m[0] }

func (m marks) own(record cloudflare.Record) bool { return slices.Contains(m, record.Comment) }

func describeOwner(comment string) string {
	if strings.HasPrefix(comment, markPrefix) {
		return "belongs to another Tunnel"
	}
	return "Warren did not create"
}
