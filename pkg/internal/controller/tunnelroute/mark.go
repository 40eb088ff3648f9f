package tunnelroute

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/warren-operator/warren/pkg/internal/claim"
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/stamp"
)

const (
	markPrefix = "warren/1 "
	// handedOver replaces the mark on a record whose binding has turned DNS updates off.
	handedOver = "Released by Warren"

	// legacyPrefix begins the name of the TXT record with which cloudflare-operator owns a hostname.
	legacyPrefix = "_managed."
)

// markOf is the comment that makes a DNS record a tunnel object's. It names the
// object rather than the tunnel's ID, so that the records of a tunnel that had
// to be re-created are repointed in place. The form is stored at Cloudflare and
// must never change; a free plan allows it 100 characters.
func markOf(hubID string, holder claim.Holder) string {
	return fmt.Sprintf("%shub=%s cluster=%s owner=%s",
		markPrefix, hubID, names.Digest(string(holder.ClusterID)), names.Digest(holder.Kind, holder.Namespace, holder.Name))
}

// marksOf adds the marks of the hubs that this one replaces.
func marksOf(hub stamp.Identity, holders ...claim.Holder) (marks []string) {
	for _, holder := range holders {
		for _, id := range slices.Concat([]string{hub.ID}, hub.Former) {
			marks = append(marks, markOf(id, holder))
		}
	}
	return marks
}

func isMarked(record cloudflare.Record) bool { return strings.HasPrefix(record.Comment, markPrefix) }

// legacyMark is the content of cloudflare-operator's TXT record.
type legacyMark struct {
	RecordID   string `json:"DnsId"`
	TunnelName string `json:"TunnelName"`
	TunnelID   string `json:"TunnelId"`
}

var unquoter = strings.NewReplacer(`" "`, "", `\"`, `"`, `\\`, `\`)

// parseLegacyMark also reads what the dashboard has put in quotes, escaped or not, and split.
func parseLegacyMark(content string) (mark legacyMark, ok bool) {
	content = strings.TrimSpace(content)
	if inner, quoted := strings.CutPrefix(content, `"`); quoted {
		content = unquoter.Replace(strings.TrimSuffix(inner, `"`))
	}
	if json.Unmarshal([]byte(content), &mark) != nil {
		return legacyMark{}, false
	}
	return mark, mark.TunnelID != ""
}
