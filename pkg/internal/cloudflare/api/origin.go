package api

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
)

// Origin says how a connector dials a service. A key on a rule beats the
// tunnel's even if it is false, so what is not set is left out. An Origin that
// was read is written back byte for byte; see Edit.
type Origin struct {
	ConnectTimeout         *Seconds               `json:"connectTimeout,omitempty"`
	TLSTimeout             *Seconds               `json:"tlsTimeout,omitempty"`
	TCPKeepAlive           *Seconds               `json:"tcpKeepAlive,omitempty"`
	KeepAliveTimeout       *Seconds               `json:"keepAliveTimeout,omitempty"`
	KeepAliveConnections   *int32                 `json:"keepAliveConnections,omitempty"`
	NoHappyEyeballs        *bool                  `json:"noHappyEyeballs,omitempty"`
	HTTPHostHeader         string                 `json:"httpHostHeader,omitempty"`
	OriginServerName       string                 `json:"originServerName,omitempty"`
	MatchSNIToHost         *bool                  `json:"matchSNItoHost,omitempty"`
	CAPool                 string                 `json:"caPool,omitempty"`
	NoTLSVerify            *bool                  `json:"noTLSVerify,omitempty"`
	DisableChunkedEncoding *bool                  `json:"disableChunkedEncoding,omitempty"`
	HTTP2Origin            *bool                  `json:"http2Origin,omitempty"`
	BastionMode            *bool                  `json:"bastionMode,omitempty"`
	ProxyAddress           string                 `json:"proxyAddress,omitempty"`
	ProxyPort              int32                  `json:"proxyPort,omitempty"`
	ProxyType              string                 `json:"proxyType,omitempty"`
	IPRules                []v1alpha2.IPRule      `json:"ipRules,omitempty"`
	Access                 *v1alpha2.OriginAccess `json:"access,omitempty"`

	asRead json.RawMessage
}

type plainOrigin Origin

// Equal says whether the settings that Warren knows are the same.
func (o Origin) Equal(other Origin) bool {
	if oEmpty, otherEmpty := o.isEmpty(), other.isEmpty(); oEmpty || otherEmpty {
		return oEmpty && otherEmpty
	}
	return reflect.DeepEqual(o.canonical(), other.canonical())
}

// isEmpty says whether none of the settings that Warren knows is set. That is so for most rules, which this spares the cost of reflection.
func (o Origin) isEmpty() bool {
	return cmp.Or(o.ConnectTimeout, o.TLSTimeout, o.TCPKeepAlive, o.KeepAliveTimeout) == nil &&
		cmp.Or(o.NoHappyEyeballs, o.MatchSNIToHost, o.NoTLSVerify, o.DisableChunkedEncoding, o.HTTP2Origin, o.BastionMode) == nil &&
		cmp.Or(o.HTTPHostHeader, o.OriginServerName, o.CAPool, o.ProxyAddress, o.ProxyType) == "" &&
		o.KeepAliveConnections == nil && o.ProxyPort == 0 && o.IPRules == nil && o.Access == nil
}

// canonical returns the settings as cloudflared understands them, to which a missing access.required is false.
func (o Origin) canonical() Origin {
	if o.asRead = nil; o.Access != nil && o.Access.Required == nil {
		o.Access = o.Access.DeepCopy()
		o.Access.Required = new(false)
	}
	return o
}

// ChecksAccess says whether cloudflared refuses requests without an Access token, if these are a rule's own settings.
func (o Origin) ChecksAccess() bool { return o.Access != nil && ptr.Deref(o.Access.Required, false) }

// Edit returns the settings in a form whose changes are written. It drops those that Warren has no field for.
func (o Origin) Edit() Origin {
	o.asRead = nil
	return o
}

// IsZero says whether there is nothing to write.
func (o Origin) IsZero() bool { return o.asRead == nil && o.isEmpty() }

// Over returns the settings, with those of defaults where there are none.
func (o Origin) Over(defaults Origin) Origin {
	if defaults.isEmpty() {
		return o
	}
	result := new(o) // Reflection on o itself would move it to the heap in every call.
	merged, from := reflect.ValueOf(result).Elem(), reflect.ValueOf(defaults)
	for i := range merged.NumField() {
		if field := merged.Field(i); field.CanSet() && field.IsZero() {
			field.Set(from.Field(i))
		}
	}
	return *result
}

// UnmarshalJSON takes a setting of an unexpected type as not set. It is someone else's, and survives.
func (o *Origin) UnmarshalJSON(data []byte) error {
	_ = json.Unmarshal(data, (*plainOrigin)(o))
	if string(data) != "null" {
		o.asRead = slices.Clone(data)
	}
	return nil
}

// MarshalJSON implements json.Marshaler.
func (o Origin) MarshalJSON() ([]byte, error) {
	if o.asRead != nil {
		return o.asRead, nil
	}
	return json.Marshal(plainOrigin(o))
}

// Seconds is a number at Cloudflare, and text such as 30s in a file.
type Seconds int64

// UnmarshalJSON implements json.Unmarshaler.
func (s *Seconds) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		return json.Unmarshal(data, (*int64)(s))
	}
	duration, err := time.ParseDuration(text)
	*s = Seconds(duration.Seconds())
	return err
}
