package testcloud

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// signatureLife is how long AWS accepts a signature for a call of STS.
const signatureLife = 15 * time.Minute

// signature has the parts of AWS's Signature Version 4, which a request carries in its headers or in its query.
type signature struct {
	algorithm, credential, signedHeaders, value string
	date, sessionToken                          string
}

func signatureOf(r *http.Request) signature {
	if query := r.URL.Query(); query.Has("X-Amz-Signature") {
		return signature{
			query.Get("X-Amz-Algorithm"), query.Get("X-Amz-Credential"), query.Get("X-Amz-SignedHeaders"), query.Get("X-Amz-Signature"),
			query.Get("X-Amz-Date"), query.Get("X-Amz-Security-Token"),
		}
	}
	algorithm, rest, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	parts := map[string]string{}
	for part := range strings.SplitSeq(rest, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(part), "=")
		parts[name] = value
	}
	return signature{algorithm, parts["Credential"], parts["SignedHeaders"], parts["Signature"], r.Header.Get("X-Amz-Date"), r.Header.Get("X-Amz-Security-Token")}
}

// scope returns the fields of KEY/DAY/REGION/SERVICE/aws4_request, which are empty if the credential has another form.
func (s signature) scope() (key, day, region, service string) {
	if fields := strings.Split(s.credential, "/"); len(fields) == 5 && fields[4] == "aws4_request" {
		return fields[0], fields[1], fields[2], fields[3]
	}
	return "", "", "", ""
}

// verify works the signature out again, by the steps in AWS's reference.
func (s signature) verify(r *http.Request, body []byte, secret string) error {
	_, day, region, service := s.scope()
	signedAt, err := time.Parse("20060102T150405Z", s.date)
	if err != nil || s.algorithm != "AWS4-HMAC-SHA256" || !strings.HasPrefix(s.date, day) || time.Since(signedAt).Abs() > signatureLife {
		return errors.New("the signature is malformed or has expired")
	}
	query := r.URL.Query()
	query.Del("X-Amz-Signature")
	var headers strings.Builder
	for name := range strings.SplitSeq(s.signedHeaders, ";") {
		value := strings.Join(r.Header.Values(name), ",")
		if name == "host" {
			value = r.Host
		}
		fmt.Fprintf(&headers, "%s:%s\n", name, strings.TrimSpace(value))
	}
	canonical := strings.Join([]string{r.Method, canonicalPath(r.URL), strings.ReplaceAll(query.Encode(), "+", "%20"), headers.String(), s.signedHeaders, digest(body)}, "\n")
	scope := []string{day, region, service, "aws4_request"}
	text := strings.Join([]string{s.algorithm, s.date, strings.Join(scope, "/"), digest([]byte(canonical))}, "\n")

	sum := []byte("AWS4" + secret)
	for _, part := range append(scope, text) {
		mac := hmac.New(sha256.New, sum)
		mac.Write([]byte(part))
		sum = mac.Sum(nil)
	}
	if hex.EncodeToString(sum) != s.value {
		return errors.New("the signature does not match")
	}
	return nil
}

func canonicalPath(address *url.URL) string {
	return "/" + strings.TrimPrefix(address.EscapedPath(), "/")
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
