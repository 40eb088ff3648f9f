package relay

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	tokenPrefix   = "warren-join-1."
	byteOrderMark = "\ufeff"
)

// JoinToken is all that a relay needs to join a hub. Only Secret is confidential, and only until it has been used.
type JoinToken struct {
	// Address is the hub's listener as the spoke sees it.
	Address string `json:"address"`
	Cluster string `json:"cluster"`
	// Authority is the Digest of the hub's public key.
	Authority []byte `json:"authority"`
	Secret    []byte `json:"secret"`
}

// NewJoinToken returns a token with a new secret.
func NewJoinToken(address, cluster string, authority Key) JoinToken {
	token := JoinToken{Address: address, Cluster: cluster, Authority: Digest(authority.Public()), Secret: make([]byte, sha256.Size)}
	rand.Read(token.Secret)
	return token
}

// Encode returns the token as one word that needs no quoting in a shell, in YAML or in Helm's --set.
func (t JoinToken) Encode() string {
	encoded, _ := json.Marshal(t) //nolint:errchkjson,gosec // Strings and bytes always encode, and the secret is what a token is for.
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(encoded)
}

// ParseJoinToken reads what Encode wrote, even if it was wrapped over several lines. Its errors never quote the text.
func ParseJoinToken(text string) (JoinToken, error) {
	const remedy = "; use all of the word that `warren cluster add --dial-out` printed"
	encoded, found := strings.CutPrefix(strings.Join(strings.Fields(strings.TrimPrefix(text, byteOrderMark)), ""), tokenPrefix)
	if !found {
		return JoinToken{}, errors.New("the join token does not begin with " + tokenPrefix + remedy)
	}
	var token JoinToken
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	if err == nil {
		err = json.Unmarshal(decoded, &token)
	}
	if err == nil {
		token.Address, err = ParseAddress(token.Address)
	}
	if err != nil || len(token.Authority) != sha256.Size || len(token.Secret) != sha256.Size || len(validation.IsDNS1123Subdomain(token.Cluster)) > 0 {
		return JoinToken{}, errors.New("the join token is cut short or damaged" + remedy)
	}
	return token, nil
}

// ParseAddress returns the clean form of HOST:PORT.
func ParseAddress(text string) (string, error) {
	host, portText, err := net.SplitHostPort(strings.ToLower(strings.TrimSpace(text)))
	host = strings.TrimSuffix(host, ".")
	port, portErr := strconv.ParseUint(portText, 10, 16)
	ip, ipErr := netip.ParseAddr(host)
	isHost := (ipErr == nil && ip.Zone() == "") || len(validation.IsDNS1123Subdomain(host)) == 0
	if err != nil || portErr != nil || port == 0 || !isHost {
		return "", errors.New("it must be HOST:PORT with no scheme, such as hub.example.com:443")
	}
	return net.JoinHostPort(host, strconv.FormatUint(port, 10)), nil
}

// ParseProxy reads the URL of a proxy, in any form that HTTPS_PROXY may have. Its error never quotes the text, which may hold a password.
func ParseProxy(text string) (*url.URL, error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "http://" + text
	}
	proxy, err := url.Parse(text)
	if err != nil || proxy.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, proxy.Scheme) {
		return nil, errors.New("it must be http://, https:// or socks5://HOST:PORT")
	}
	return proxy, nil
}
