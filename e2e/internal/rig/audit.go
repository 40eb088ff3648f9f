package rig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

const (
	auditLog = "audit.log"
	// auditLogMegabytes is large enough that the log is never rotated.
	auditLogMegabytes = 100_000
)

// Writes returns every attempt to change the cluster so far, oldest first.
func (c *Cluster) Writes() ([]auditv1.Event, error) {
	log, err := os.ReadFile(c.path(auditLog))
	if err != nil {
		return nil, err
	}
	// The server may be half-way through its last line.
	log = log[:bytes.LastIndexByte(log, '\n')+1]

	var writes []auditv1.Event
	for line := range bytes.Lines(log) {
		var write auditv1.Event
		if err := json.Unmarshal(line, &write); err != nil {
			return nil, fmt.Errorf("reading the audit log of %s: %w", c.Name, err)
		}
		writes = append(writes, write)
	}
	return writes, nil
}
