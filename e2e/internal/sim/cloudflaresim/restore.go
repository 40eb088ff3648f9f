package cloudflaresim

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
)

// RestoreTunnel adds a tunnel as a capture of some account has it, with the ID and secret of its token.
func (a *Account) RestoreTunnel(name, token string, source ConfigSource) error {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	var claims tokenClaims
	decoded, err := base64.StdEncoding.DecodeString(token)
	if err = errors.Join(err, json.Unmarshal(decoded, &claims)); err != nil {
		return fmt.Errorf("the token of tunnel %s: %w", name, err)
	}
	if claims.Account != a.ID {
		return fmt.Errorf("tunnel %s is of account %s", name, claims.Account)
	}
	t, err := a.createTunnel(tunnelCreation{tunnelSettings{Name: name, Secret: claims.Key}, source})
	if err == nil {
		t.id = claims.Tunnel
	}
	return err
}

// RestoreRecord is AddRecord for a record that keeps its ID.
func (z *Zone) RestoreRecord(record Record) error {
	z.account.server.mu.Lock()
	defer z.account.server.mu.Unlock()
	if _, err := z.insert(record); err != nil {
		return err
	}
	z.records[len(z.records)-1].ID = record.ID
	return nil
}
