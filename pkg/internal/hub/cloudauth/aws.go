package cloudauth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/warren-operator/warren/pkg/internal/kubeconfig/cloudplugin"
)

const (
	eksTokenPrefix = "k8s-aws-v1."
	// eksTokenLife is how long EKS accepts a signature, whatever X-Amz-Expires says.
	eksTokenLife = 15 * time.Minute
	// sessionName shows in CloudTrail, and in the cluster's audit log.
	sessionName = "warren"
)

// fetchEKS signs a call of STS's GetCallerIdentity. The cluster makes that call, and so learns who signed it.
func fetchEKS(ctx context.Context, request cloudplugin.EKS) (token, error) {
	// The hub signs in at the STS of its own region, so that a Secret cannot choose where its credential goes.
	own, err := config.LoadDefaultConfig(ctx,
		config.WithSharedConfigProfile(request.Profile), config.WithDefaultRegion("us-east-1"), config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(fetchTimeout)),
		config.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) { o.RoleSessionName = cmp.Or(o.RoleSessionName, sessionName) }))
	if missing, ok := errors.AsType[config.SharedConfigProfileNotExistError](err); ok {
		return token{}, refused("the hub has no AWS profile %q; take it out of the kubeconfig, or mount a configuration with it and set AWS_CONFIG_FILE", missing.Profile)
	} else if err != nil {
		return token{}, explainAWS(err)
	}
	identity, err := awsIdentity(own, request).Retrieve(ctx)
	if err != nil {
		return token{}, explainAWS(err)
	}

	region, expires := cmp.Or(request.Region, own.Region), time.Now().Add(eksTokenLife)
	// This client has none of the hub's endpoints, because EKS accepts only the public name of an STS.
	signer := sts.NewPresignClient(sts.New(sts.Options{Region: region, Credentials: credentials.StaticCredentialsProvider{Value: identity}}))
	call, err := signer.PresignGetCallerIdentity(ctx, nil, sts.WithPresignClientFromClientOptions(sts.WithAPIOptions(
		smithyhttp.SetHeaderValue("x-k8s-aws-id", request.Cluster), smithyhttp.SetHeaderValue("X-Amz-Expires", "60"))))
	if err != nil {
		return token{}, explainAWS(err)
	}
	if request.VerifyHost != "" {
		api := eksAPI{client: own.HTTPClient, identity: identity, region: region, url: eksURL(own, call.URL)}
		if err := api.verifyHost(ctx, request.Cluster, request.VerifyHost); err != nil {
			return token{}, err
		}
	}
	if identity.CanExpire && identity.Expires.Before(expires) {
		expires = identity.Expires
	}
	return token{value: eksTokenPrefix + base64.RawURLEncoding.EncodeToString([]byte(call.URL)), expires: expires}, nil
}

func awsIdentity(own aws.Config, request cloudplugin.EKS) aws.CredentialsProvider {
	if request.RoleARN == "" {
		return own.Credentials
	}
	return stscreds.NewAssumeRoleProvider(sts.NewFromConfig(own), request.RoleARN, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName = cmp.Or(request.SessionName, sessionName)
		if request.ExternalID != "" {
			o.ExternalID = &request.ExternalID
		}
	})
}

func explainAWS(err error) error {
	cloud, operation := cloudplugin.EKS{}.Cloud(), &smithy.OperationError{}
	// One call may have failed because of another that it depends on, and the innermost is the cause.
	for cause := err; errors.As(cause, &operation); {
		cause = operation.Err
	}
	reply, code := &smithyhttp.ResponseError{}, ""
	if apiErr, ok := errors.AsType[smithy.APIError](err); ok {
		code = apiErr.ErrorCode()
	}
	switch {
	case operation.ServiceID == "ec2imds": // The SDK asks the node only if the pod has nothing.
		return refused("the hub has no identity at %s; give its ServiceAccount an IAM role, with IRSA or EKS Pod Identity", cloud)
	case errors.As(err, &reply) && reply.HTTPStatusCode() != 0 && strings.HasPrefix(code, "Throttling"):
		return answered(cloud, http.StatusTooManyRequests, code, "")
	case errors.As(err, &reply) && reply.HTTPStatusCode() != 0:
		return answered(cloud, reply.HTTPStatusCode(), code, "check that the role's trust policy allows the hub's "+cmp.Or(operation.OperationName, "call"))
	case isNetworkFailure(err) || errors.As(err, new(*smithyhttp.RequestSendError)):
		return noAnswer(cloud)
	}
	return refused("the hub's identity at %s is unusable (%v); correct its settings", cloud, err)
}

// eksAPI makes the one call for which the SDK's client of EKS would be needed, and would enlarge every process.
type eksAPI struct {
	client      aws.HTTPClient
	identity    aws.Credentials
	region, url string
}

// eksURL returns the hub's own endpoint for EKS, if it has one. Otherwise it takes the region's domain from a URL of its STS.
func eksURL(own aws.Config, stsURL string) string {
	domain, _, _ := strings.Cut(strings.TrimPrefix(stsURL, "https://sts."), "/")
	return strings.TrimSuffix(cmp.Or(os.Getenv("AWS_ENDPOINT_URL_EKS"), aws.ToString(own.BaseEndpoint), "https://eks."+domain), "/")
}

// verifyHost fails unless EKS says that the cluster's API server has this host. It asks as the identity that signs the token,
// so the answer is about the cluster of that name in that identity's account.
func (e eksAPI) verifyHost(ctx context.Context, cluster, host string) error {
	const orPin = "or write an --allow-exec rule with no *"
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, e.url+"/clusters/"+url.PathEscape(cluster), nil)
	if err != nil {
		return explainAWS(err)
	}
	noBody := sha256.Sum256(nil)
	if err := v4.NewSigner().SignHTTP(ctx, e.identity, req, hex.EncodeToString(noBody[:]), "eks", e.region, time.Now()); err != nil {
		return explainAWS(err)
	}
	resp, err := e.client.Do(req)
	if err != nil {
		return noAnswer("EKS")
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK:
	case http.StatusNotFound:
		return refused("EKS has no cluster %s in %s; correct the kubeconfig, %s", cluster, e.region, orPin)
	case http.StatusForbidden:
		return refused("EKS does not tell the hub whether %s is cluster %s; allow its role eks:DescribeCluster, %s", host, cluster, orPin)
	default:
		return answered("EKS", resp.StatusCode, "", "check the region, "+orPin)
	}
	var reply struct {
		Cluster struct {
			Endpoint string `json:"endpoint"`
		} `json:"cluster"`
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxReplyBytes)).Decode(&reply); err != nil {
		return noAnswer("EKS")
	}
	if endpoint, err := url.Parse(reply.Cluster.Endpoint); err != nil || !strings.EqualFold(endpoint.Hostname(), strings.TrimSuffix(host, ".")) {
		return refused("EKS says that %s is not the address of cluster %s, so it gets no token for that cluster; correct the kubeconfig", host, cluster)
	}
	return nil
}
