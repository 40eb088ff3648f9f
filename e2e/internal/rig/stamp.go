package rig

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"
)

var stampPattern = regexp.MustCompile(`^warren/\S+ \(cluster=([^;]+); replica=([^;]+); epoch=(\d+); admitted=(\d+)\)`)

// Stamp is what the write gate puts in the User-Agent of a write that it admits.
type Stamp struct {
	Cluster  string
	Replica  string
	Epoch    int64
	Admitted time.Time
}

// ParseStamp reads the stamp in a User-Agent.
func ParseStamp(userAgent string) (Stamp, error) {
	fields := stampPattern.FindStringSubmatch(userAgent)
	if fields == nil {
		return Stamp{}, fmt.Errorf("no stamp in User-Agent %q", userAgent)
	}
	epoch, err := strconv.ParseInt(fields[3], 10, 64)
	if err != nil {
		return Stamp{}, err
	}
	admitted, err := strconv.ParseInt(fields[4], 10, 64)
	if err != nil {
		return Stamp{}, err
	}
	return Stamp{Cluster: fields[1], Replica: fields[2], Epoch: epoch, Admitted: time.Unix(0, admitted)}, nil
}

// CheckOneWriter fails unless, for each cluster in order of admission, the
// epoch never falls and the replica changes only when the epoch rises.
func CheckOneWriter(stamps []Stamp) error {
	inOrder := slices.SortedFunc(slices.Values(stamps), func(a, b Stamp) int { return a.Admitted.Compare(b.Admitted) })
	latest := map[string]Stamp{}
	for _, next := range inOrder {
		last, seen := latest[next.Cluster]
		if seen && (next.Epoch < last.Epoch || next.Epoch == last.Epoch && next.Replica != last.Replica) {
			return fmt.Errorf("cluster %s: %s wrote in epoch %d, %s after %s wrote in epoch %d",
				next.Cluster, next.Replica, next.Epoch, next.Admitted.Sub(last.Admitted), last.Replica, last.Epoch)
		}
		latest[next.Cluster] = next
	}
	return nil
}
