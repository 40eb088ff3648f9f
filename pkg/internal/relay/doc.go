// Package relay is the protocol between the hub and a spoke that dials out. The hub's end is in hub/relays,
// and the spoke's in the folder spoke. docs/dial-out.md describes both.
//
// A session is one connection to the hub's listener. From the outside in, it is:
//
//	TLS and a WebSocket   to pass proxies and load balancers; whatever stands in front of the hub may end this TLS
//	TLS 1.3               in which both ends prove their keys (keys.go), followed by a Hello and a Welcome (handshake.go)
//	yamux                 whose streams each begin with a Request and a Reply (message.go)
//
// A stream may go on to carry the hub's own TLS connection to the API server. Such a connection can move to
// another stream without noticing (splice.go), so it outlives the replica that it first passed through.
//
// Replicas open the same sort of session to each other, to reach relays that have landed elsewhere. So do the commands.
//
// Relays and replicas of different releases meet during every upgrade, so the messages may only gain fields.
package relay
