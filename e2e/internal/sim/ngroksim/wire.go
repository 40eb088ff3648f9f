package ngroksim

import "golang.ngrok.com/muxado/v2"

// The types of stream.
const (
	streamAuth       muxado.StreamType = 0
	streamBind       muxado.StreamType = 1
	streamUnbind     muxado.StreamType = 2
	streamProxy      muxado.StreamType = 3
	streamRestart    muxado.StreamType = 4
	streamStop       muxado.StreamType = 5
	streamUpdate     muxado.StreamType = 6
	streamServerInfo muxado.StreamType = 8
	streamStopTunnel muxado.StreamType = 9
	streamPatch      muxado.StreamType = 10
)

// The messages, with the fields that the simulator uses.
type (
	errorReply struct{ Error string }

	authRequest struct {
		ClientID string `json:"ClientId"`
		Extra    struct{ Authtoken, Metadata, UserAgent string }
	}
	authReply struct {
		Version  string
		ClientID string `json:"ClientId"`
		Extra    authDetails
	}
	authDetails struct{ Region, Cookie, PlanName, AgentSessionID string }

	bindRequest struct {
		ID    string `json:"Id"`
		Proto string
		// Opts is echoed whole, since an agent that reconnects sends back what it got.
		Opts  document
		Extra struct {
			Name, Metadata, Description string
			Bindings                    []string
			PoolingEnabled              bool
		}
	}
	bindReply struct {
		ID         string `json:"Id"`
		URL, Proto string
		Opts       document
		Extra      bindDetails
	}
	bindDetails struct{ Token, TunnelID string }

	unbindRequest struct {
		ID string `json:"Id"`
	}
	patchRequest struct {
		TunnelID                                   string `json:"TunnelId"`
		Name, Description, Metadata, TrafficPolicy *string
		PoolingEnabled                             *bool
	}
	stopTunnelRequest struct {
		ID                 string `json:"Id"`
		Message, ErrorCode string
	}
	proxyHeader struct {
		ID                          string `json:"Id"`
		ClientAddr, Proto, EdgeType string
		PassthroughTLS              bool
	}
)
