package cloudauth

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"cloud.google.com/go/compute/metadata"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/warren-operator/warren/pkg/internal/kubeconfig/cloudplugin"
)

const iamCredentialsURL = "https://iamcredentials.googleapis.com"

// Without the second scope GKE knows the user only by a number, and no binding to its address applies.
var gkeScopes = []string{"https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"}

const bindServiceAccount = "check that the hub's ServiceAccount is bound to its Google identity"

var errNoMetadataServer = &cloudplugin.SignInError{
	Message: "GKE's metadata server does not answer the hub; outside GKE, name the hub's identity in GOOGLE_APPLICATION_CREDENTIALS",
}

// fetchGKE uses the file that GOOGLE_APPLICATION_CREDENTIALS names, or else GKE's metadata server.
func fetchGKE(ctx context.Context, request cloudplugin.GKE, iamURL string) (token, error) {
	calls := &exchange{cloud: request.Cloud(), remedy: bindServiceAccount}
	fetchOwn := fromMetadataServer
	if os.Getenv("GOOGLE_APPLICATION_CREDENTIALS") != "" {
		fetchOwn = calls.fromCredentialsFile
	}
	own, err := fetchOwn(ctx)
	if err != nil || request.ServiceAccount == "" {
		return own, err
	}
	calls.remedy = "give the hub's Google identity the role Service Account Token Creator on " + request.ServiceAccount
	impersonated, err := impersonate(ctx, calls.client(), iamURL, own, request.ServiceAccount)
	if err != nil {
		return token{}, calls.explain(err)
	}
	return impersonated, nil
}

func (e *exchange) fromCredentialsFile(ctx context.Context) (token, error) {
	source, err := google.DefaultTokenSource(context.WithValue(ctx, oauth2.HTTPClient, e.client()), gkeScopes...)
	if err != nil {
		return token{}, e.explain(err)
	}
	granted, err := source.Token()
	if err != nil {
		return token{}, e.explain(err)
	}
	return token{value: granted.AccessToken, expires: granted.Expiry}, nil
}

// fromMetadataServer does not go through Application Default Credentials, which look for the server once in a process's life.
// A replica that started before its node's metadata server and DNS did would never get a token.
func fromMetadataServer(ctx context.Context) (token, error) {
	cloud := cloudplugin.GKE{}.Cloud()
	body, err := metadata.GetWithContext(ctx, "instance/service-accounts/default/token?scopes="+url.QueryEscape(strings.Join(gkeScopes, ",")))
	if reply, ok := errors.AsType[*metadata.Error](err); ok {
		return token{}, answered(cloud, reply.Code, "", bindServiceAccount)
	}
	if errors.As(err, new(metadata.NotDefinedError)) {
		return token{}, answered(cloud, http.StatusNotFound, "", bindServiceAccount)
	}
	var granted oauth2.Token
	if err != nil || json.Unmarshal([]byte(body), &granted) != nil {
		return token{}, errNoMetadataServer
	}
	return token{value: granted.AccessToken, expires: time.Now().Add(time.Duration(granted.ExpiresIn) * time.Second)}, nil
}

// impersonate makes the one call for which Google's library would need all of google.golang.org/api.
func impersonate(ctx context.Context, client *http.Client, iamURL string, own token, account string) (token, error) {
	body, err := json.Marshal(struct {
		Scope []string `json:"scope"`
	}{gkeScopes})
	if err != nil {
		return token{}, err
	}
	address := iamURL + "/v1/projects/-/serviceAccounts/" + url.PathEscape(account) + ":generateAccessToken"
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return token{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Authorization", "Bearer "+own.value)
	resp, err := client.Do(req)
	if err != nil {
		return token{}, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return token{}, fmt.Errorf("HTTP %d", resp.StatusCode)
	}
	var reply struct {
		AccessToken string    `json:"accessToken"`
		ExpireTime  time.Time `json:"expireTime"`
	}
	err = json.NewDecoder(resp.Body).Decode(&reply)
	return token{value: reply.AccessToken, expires: reply.ExpireTime}, err
}
