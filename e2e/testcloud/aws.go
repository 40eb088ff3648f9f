package testcloud

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// The IAM roles that AWS has.
const (
	// HubRole is the hub's own.
	HubRole = "arn:aws:iam::111122223333:role/warren"
	// SpokeRole trusts HubRole, and may describe clusters.
	SpokeRole = "arn:aws:iam::444455556666:role/spoke"
	// PartnerRole trusts HubRole only if that gives ExternalID.
	PartnerRole = "arn:aws:iam::777788889999:role/partner"
)

// ExternalID is the one that PartnerRole's trust policy asks for.
const ExternalID = "warren-4711"

// AWS stands in for STS, the EKS Pod Identity agent and EKS's API.
type AWS struct {
	url    string
	issuer issuer
	// Endpoints has the address of each EKS cluster, by REGION/NAME.
	Endpoints map[string]string
	// sessions has a session for each access key.
	sessions sync.Map
}

type session struct {
	key, secret, token string
	role, name         string
	expires            time.Time
}

// NewAWS starts the stand-in, until the test ends.
func NewAWS(tb testing.TB) *AWS {
	tb.Helper()
	a, mux := &AWS{issuer: newIssuer(tb), Endpoints: map[string]string{}}, http.NewServeMux()
	mux.HandleFunc("POST /{$}", a.serveSTS)
	mux.HandleFunc("GET /v1/credentials", a.servePodIdentity)
	mux.HandleFunc("GET /clusters/{name}", a.describeCluster)
	server := httptest.NewServer(mux)
	tb.Cleanup(server.Close)
	a.url = server.URL
	return a
}

// NoIdentity returns the environment of a pod that has no role, and may not ask its node for one.
func (a *AWS) NoIdentity() []string {
	return []string{"AWS_ENDPOINT_URL_STS=" + a.url, "AWS_ENDPOINT_URL_EKS=" + a.url, "AWS_EC2_METADATA_DISABLED=true"}
}

// IRSA returns the environment of a pod whose ServiceAccount is annotated with a role.
func (a *AWS) IRSA() []string {
	return append(a.NoIdentity(), "AWS_REGION=us-east-2", "AWS_ROLE_ARN="+HubRole, "AWS_WEB_IDENTITY_TOKEN_FILE="+a.issuer.project("sts.amazonaws.com"))
}

// PodIdentity returns the environment of a pod that has a Pod Identity association.
func (a *AWS) PodIdentity() []string {
	return append(a.NoIdentity(), "AWS_CONTAINER_CREDENTIALS_FULL_URI="+a.url+"/v1/credentials",
		"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE="+a.issuer.project("pods.eks.amazonaws.com"))
}

func (a *AWS) newSession(role, name string, life time.Duration) session {
	s := session{key: "ASIA" + rand.Text(), secret: rand.Text(), token: rand.Text() + "+/=", role: role, name: name, expires: time.Now().Add(life)}
	a.sessions.Store(s.key, s)
	return s
}

// caller returns the session that has signed a request for a service, and the region that it signed for.
func (a *AWS) caller(r *http.Request, body []byte, service string) (_ session, region string, _ error) {
	signed := signatureOf(r)
	key, _, region, signedFor := signed.scope()
	stored, _ := a.sessions.Load(key)
	s, known := stored.(session)
	if !known || s.token != signed.sessionToken || signedFor != service || time.Now().After(s.expires) {
		return session{}, "", errors.New("the security token or the credential's scope is invalid")
	}
	return s, region, signed.verify(r, body, s.secret)
}

func (a *AWS) serveSTS(w http.ResponseWriter, r *http.Request) {
	refuse := func(status int, code string) {
		w.WriteHeader(status)
		fmt.Fprintf(w, `<ErrorResponse><Error><Type>Sender</Type><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>`, code, rand.Text())
	}
	body, _ := io.ReadAll(r.Body)
	form, _ := url.ParseQuery(string(body))
	action, role := form.Get("Action"), form.Get("RoleArn")
	caller, _, unsigned := a.caller(r, body, "sts")
	trustsHub := role == SpokeRole || (role == PartnerRole && form.Get("ExternalId") == ExternalID)
	switch {
	case form.Get("Version") != "2011-06-15" || len(form.Get("RoleSessionName")) < 2 || (action != "AssumeRole" && action != "AssumeRoleWithWebIdentity"):
		refuse(http.StatusBadRequest, "ValidationError")
	case action == "AssumeRoleWithWebIdentity" && !a.issuer.accepts(form.Get("WebIdentityToken"), "sts.amazonaws.com"):
		refuse(http.StatusBadRequest, "InvalidIdentityToken")
	case action == "AssumeRole" && unsigned != nil:
		refuse(http.StatusForbidden, "SignatureDoesNotMatch")
	case action == "AssumeRole" && (!trustsHub || caller.role != HubRole), action != "AssumeRole" && role != HubRole:
		refuse(http.StatusForbidden, "AccessDenied")
	default:
		life, err := time.ParseDuration(form.Get("DurationSeconds") + "s")
		if err != nil {
			life = time.Hour
		}
		s := a.newSession(role, form.Get("RoleSessionName"), life)
		fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey>`+
			`<SessionToken>%s</SessionToken><Expiration>%s</Expiration></Credentials></%[1]sResult></%[1]sResponse>`,
			action, s.key, s.secret, s.token, s.expires.UTC().Format(time.RFC3339))
	}
}

func (a *AWS) servePodIdentity(w http.ResponseWriter, r *http.Request) {
	if !a.issuer.accepts(r.Header.Get("Authorization"), "pods.eks.amazonaws.com") {
		http.Error(w, "invalid token", http.StatusBadRequest)
		return
	}
	s := a.newSession(HubRole, "eks-hub", 6*time.Hour)
	reply(w, http.StatusOK, map[string]any{"AccessKeyId": s.key, "SecretAccessKey": s.secret, "Token": s.token, "Expiration": s.expires})
}

func (a *AWS) describeCluster(w http.ResponseWriter, r *http.Request) {
	caller, region, err := a.caller(r, nil, "eks")
	switch endpoint := a.Endpoints[region+"/"+r.PathValue("name")]; {
	case err != nil || caller.role != SpokeRole:
		reply(w, http.StatusForbidden, map[string]any{"message": "not authorized"})
	case endpoint == "":
		reply(w, http.StatusNotFound, map[string]any{"message": "no cluster found"})
	default:
		reply(w, http.StatusOK, map[string]any{"cluster": map[string]string{"endpoint": endpoint}})
	}
}

var (
	stsHost    = regexp.MustCompile(`^sts\.([-a-z0-9]+)\.amazonaws\.com$`)
	parameters = []string{
		"Action", "Version", "X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Date", "X-Amz-Expires", "X-Amz-Security-Token", "X-Amz-Signature", "X-Amz-SignedHeaders",
	}
)

// Authenticate does what the EKS cluster of this name does with a request's token, together with the STS that it calls.
// It returns "ROLE SESSION REGION".
func (a *AWS) Authenticate(cluster string, r *http.Request) (string, error) {
	encoded, prefixed := strings.CutPrefix(bearer(r), "k8s-aws-v1.")
	address, err := base64.RawURLEncoding.DecodeString(encoded)
	if !prefixed || err != nil || len(bearer(r)) > 4<<10 {
		return "", errors.New("the token is malformed")
	}
	call, err := http.NewRequestWithContext(r.Context(), http.MethodGet, string(address), nil)
	if err != nil {
		return "", err
	}
	query, host := call.URL.Query(), stsHost.FindStringSubmatch(call.Host)
	for name, values := range query {
		if !slices.Contains(parameters, name) || len(values) != 1 {
			return "", fmt.Errorf("the parameter %s is not allowed", name)
		}
	}
	if call.URL.Scheme != "https" || host == nil || call.URL.Path != "/" || query.Get("Action") != "GetCallerIdentity" {
		return "", errors.New("the token is not a call of GetCallerIdentity at an STS")
	}
	if expires, err := time.ParseDuration(query.Get("X-Amz-Expires") + "s"); err != nil || expires < 0 || expires > signatureLife {
		return "", errors.New("X-Amz-Expires is missing or too long")
	}
	if !slices.Contains(strings.Split(query.Get("X-Amz-SignedHeaders"), ";"), "x-k8s-aws-id") {
		return "", errors.New("the cluster's name is not signed")
	}
	call.Header.Set("x-k8s-aws-id", cluster)
	caller, region, err := a.caller(call, nil, "sts")
	if err == nil && region != host[1] {
		err = errors.New("the credential is scoped to another region")
	}
	return caller.role + " " + caller.name + " " + region, err
}
