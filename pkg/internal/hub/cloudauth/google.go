package cloudauth

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"cloud.google.com/go/compute/metadata"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/warren-operator/warren/pkg/internal/kubeconfig/cloudplugin"
)

const iamCredentialsURL = "https://iamcredentials.googleapis.com"

// Without the second scope GKE knows the user only by a number, and no binding to its address applies.
var gkeScopes = []string{"https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"}

// fetchGKE uses Application Default Credentials: GKE's metadata server, or elsewhere the file that GOOGLE_APPLICATION_CREDENTIALS names.
func fetchGKE(ctx context.Context, request cloudplugin.GKE, iamURL string) (token, error) {
	calls := &exchange{cloud: request.Cloud(), remedy: "check that the hub's ServiceAccount is bound to its Google identity"}
	credentials, err := google.FindDefaultCredentials(context.WithValue(ctx, oauth2.HTTPClient, calls.client()), gkeScopes...)
	if err != nil {
		return token{}, calls.explain(err)
	}
	own, err := credentials.TokenSource.Token()
	// The metadata server is called with a client of the library's own.
	if reply, ok := errors.AsType[*metadata.Error](err); ok {
		return token{}, answered(calls.cloud, reply.Code, "", calls.remedy)
	} else if err != nil {
		return token{}, calls.explain(err)
	}
	if request.ServiceAccount == "" {
		return token{value: own.AccessToken, expires: own.Expiry}, nil
	}
	calls.remedy = "give the hub's Google identity the role Service Account Token Creator on " + request.ServiceAccount
	impersonated, err := impersonate(ctx, calls.client(), iamURL, own, request.ServiceAccount)
	if err != nil {
		return token{}, calls.explain(err)
	}
	return impersonated, nil
}

// impersonate makes the one call for which Google's library would need all of google.golang.org/api.
func impersonate(ctx context.Context, client *http.Client, iamURL string, own *oauth2.Token, account string) (token, error) {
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
	own.SetAuthHeader(req)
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
