// Package names makes names that fit Kubernetes' and providers' limits. What it
// returns is stored, so it must never change.
package names

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// digestLength gives 64 bits.
const digestLength = 16

// Digest returns a short, fixed-length stand-in for the parts.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:])[:digestLength]
}

// Fit returns name if it has at most limit bytes, and otherwise its beginning
// and a digest of the whole.
func Fit(name string, limit int) string {
	if len(name) <= limit {
		return name
	}
	return strings.TrimRight(name[:limit-digestLength-1], "-._") + "-" + Digest(name)
}
