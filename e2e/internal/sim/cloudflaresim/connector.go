package cloudflaresim

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"
)

const (
	maxConnectors    = 25
	connectorVersion = "2026.8.2"
)

// A connector opens two connections to each of two data centres.
var connectionSites = []string{"ams01", "ams06", "fra03", "fra08"}

// connector is one running cloudflared.
type connector struct {
	ID            string       `json:"id"`
	Version       string       `json:"version"`
	Arch          string       `json:"arch"`
	RunAt         time.Time    `json:"run_at"`
	ConfigVersion int          `json:"config_version"`
	Connections   []connection `json:"conns"`
}

type connection struct {
	ID          string    `json:"id"`
	ConnectorID string    `json:"client_id"`
	Site        string    `json:"colo_name"`
	OpenedAt    time.Time `json:"opened_at"`
}

// Connect does what cloudflared does when it starts with this tunnel token, and
// returns the new connector's ID.
func (s *Server) Connect(token string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.tunnelForToken(token)
	if err != nil {
		return "", err
	}
	if len(t.connectors) >= maxConnectors {
		return "", fmt.Errorf("tunnel %s already has %d connectors", t.name, maxConnectors)
	}

	now := s.timestamp()
	c := connector{ID: uuid.NewString(), Version: connectorVersion, Arch: "linux_amd64", RunAt: now}
	for _, site := range connectionSites {
		c.Connections = append(c.Connections, connection{ID: uuid.NewString(), ConnectorID: c.ID, Site: site, OpenedAt: now})
	}
	if len(t.connectors) == 0 {
		t.activeAt, t.inactiveAt = &now, nil
	}
	t.connectors = append(t.connectors, c)
	return c.ID, nil
}

// Disconnect stops a connector. It does nothing if that one is already gone.
func (s *Server) Disconnect(connectorID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, account := range s.accounts {
		for _, t := range account.tunnels {
			t.disconnect(func(c connector) bool { return c.ID == connectorID })
		}
	}
}

func (s *Server) tunnelForToken(token string) (*tunnel, error) {
	decoded, err := base64.StdEncoding.DecodeString(token)
	if err != nil {
		return nil, fmt.Errorf("the tunnel token is not base64: %w", err)
	}
	var claims tokenClaims
	if err := json.Unmarshal(decoded, &claims); err != nil {
		return nil, fmt.Errorf("the tunnel token holds no JSON: %w", err)
	}
	for _, account := range s.accounts {
		if t, err := account.liveTunnel(claims.Tunnel); err == nil && t.claims() == claims {
			return t, nil
		}
	}
	return nil, errors.New("the token matches no live tunnel")
}

func (t *tunnel) disconnect(chosen func(connector) bool) {
	t.connectors = slices.DeleteFunc(t.connectors, chosen)
	if len(t.connectors) == 0 && t.activeAt != nil {
		t.activeAt, t.inactiveAt = nil, new(t.account.server.timestamp())
	}
}

func (t *tunnel) status() string {
	switch {
	case t.activeAt != nil:
		return "healthy"
	case t.inactiveAt != nil:
		return "down"
	default:
		return "inactive"
	}
}

func listConnectors(t *tunnel, _ *http.Request) (any, error) {
	connectors := []connector{}
	for _, c := range t.connectors {
		c.ConfigVersion = t.configVersion // A new version reaches connectors at once.
		connectors = append(connectors, c)
	}
	return connectors, nil
}

func deleteConnectors(t *tunnel, r *http.Request) (any, error) {
	id := r.URL.Query().Get("client_id")
	t.disconnect(func(c connector) bool { return id == "" || c.ID == id })
	return nil, nil
}
