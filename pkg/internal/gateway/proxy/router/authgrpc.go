package router

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// grpcPrefixSize is that of the flag and the length which come before each gRPC message.
const grpcPrefixSize = 5

// checkOverGRPC calls Check of Envoy's Authorization service. It uses the backends' transports, and so their endpoints and TLS settings.
func (r *Router) checkOverGRPC(ctx context.Context, x *exchange, filter authFilter, body []byte) (*denial, error) {
	message, err := proto.Marshal(x.checkRequest(filter, body))
	if err != nil {
		return nil, err
	}
	framed := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...) //nolint:gosec // Headers and the body are both bounded.
	req := &http.Request{
		Method: http.MethodPost, URL: &url.URL{Path: authv3.Authorization_Check_FullMethodName},
		Header: http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}, authMarker: {"1"}},
	}
	res, framed, err := r.sendToAuthServer(ctx, req, framed, filter.server) //nolint:bodyclose // It has been read and closed.
	if err != nil {
		return nil, err
	}
	if code := cmp.Or(res.Trailer.Get("Grpc-Status"), res.Header.Get("Grpc-Status")); code != "0" || len(framed) < grpcPrefixSize {
		return nil, fmt.Errorf("it failed with status %d and gRPC status %q", res.StatusCode, code)
	}
	answer := &authv3.CheckResponse{}
	if err := proto.Unmarshal(framed[grpcPrefixSize:], answer); err != nil {
		return nil, err
	}
	// Envoy takes an answer with no status for an approval too, unless it has a denial.
	if denied := answer.GetDeniedResponse(); answer.GetStatus().GetCode() != int32(codes.OK) || denied != nil || answer.GetErrorResponse() != nil {
		header := http.Header{}
		for _, option := range denied.GetHeaders() {
			header.Add(nameAndValue(option))
		}
		return &denial{cmp.Or(int(denied.GetStatus().GetCode()), http.StatusForbidden), header, []byte(denied.GetBody())}, nil
	}
	return nil, x.applyApproval(answer.GetOkResponse())
}

// checkRequest describes the request as Envoy does, with header names in lower case and pseudo-headers among them.
func (x *exchange) checkRequest(filter authFilter, body []byte) *authv3.CheckRequest {
	scheme, _ := x.scheme()
	path := strings.ToValidUTF8(x.uri(), "!") // Protocol buffers carry no other text. Envoy uses the same mark.
	described := &authv3.AttributeContext_HttpRequest{
		Method: x.Method, Scheme: scheme, Host: x.Host, Path: path, Protocol: x.Proto, Size: x.ContentLength, RawBody: body,
		Headers: map[string]string{":method": x.Method, ":scheme": scheme, ":authority": x.Host, ":path": path},
	}
	if utf8.Valid(body) {
		described.Body = string(body)
	}
	for name, values := range x.headerForAuthFilter(filter.RequestHeaders, nil) {
		separator := ","
		if name == "Cookie" {
			separator = "; "
		}
		described.Headers[strings.ToLower(name)] = strings.ToValidUTF8(strings.Join(values, separator), "!")
	}
	source := &authv3.AttributeContext_Peer{}
	if visitor := x.visitor(); visitor.IsValid() {
		source.Address = &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{Address: visitor.String()}}}
	}
	return &authv3.CheckRequest{Attributes: &authv3.AttributeContext{Source: source, Request: &authv3.AttributeContext_Request{Time: timestamppb.Now(), Http: described}}}
}

// applyApproval notes the changes that a server asks for. It fails for a change to the query, which may have been meant to remove a credential.
func (x *exchange) applyApproval(approval *authv3.OkHttpResponse) error {
	if len(approval.GetQueryParametersToSet())+len(approval.GetQueryParametersToRemove()) > 0 {
		return errors.New("it asks to change the query, which is not supported")
	}
	// A value is appended to those that earlier filters have left, and not to any of the client's that they removed.
	header, current := http.Header{}, &http.Request{Header: x.Header.Clone()}
	x.passAuthHeaders(current)
	for _, option := range approval.GetHeaders() {
		name, value := nameAndValue(option)
		if !option.GetAppend().GetValue() { //nolint:staticcheck // Envoy reads this field here, and not its successor.
			header.Del(name)
		} else if header[name] == nil {
			header[name] = slices.Clone(current.Header[name])
		}
		header.Add(name, value)
	}
	names := slices.DeleteFunc(slices.AppendSeq(slices.Clone(approval.GetHeadersToRemove()), maps.Keys(header)), func(name string) bool {
		return !httpguts.ValidHeaderFieldName(name) || containsFold(framingHeaders, name)
	})
	x.copyAuthHeaders(header, names)
	for _, option := range approval.GetResponseHeadersToAdd() {
		if name, value := nameAndValue(option); name == "Set-Cookie" {
			x.cookies = append(x.cookies, value)
		} else if !containsFold(framingHeaders, name) {
			x.writer.Header().Add(name, value)
		}
	}
	return nil
}

func nameAndValue(option *corev3.HeaderValueOption) (name, value string) {
	header := option.GetHeader()
	return http.CanonicalHeaderKey(header.GetKey()), cmp.Or(header.GetValue(), string(header.GetRawValue()))
}
