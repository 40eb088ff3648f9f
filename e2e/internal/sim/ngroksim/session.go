package ngroksim

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"golang.ngrok.com/muxado/v2"
)

// session is one agent's connection. The server's lock guards its fields.
type session struct {
	server *Server
	conn   net.Conn
	mux    muxado.TypedStreamSession

	Session
	// account is nil until the agent has authenticated, and once it has gone.
	account *Account
	token   string
	ended   bool
}

// Session describes a connected agent.
type Session struct {
	ID        string
	Metadata  string
	UserAgent string
	// CredentialID is empty for the account's own Authtoken.
	CredentialID string
}

// ServeAgents accepts agents until the listener or the server is closed. It
// presents a certificate from CA for whatever name or address they dial.
func (s *Server) ServeAgents(listener net.Listener) {
	s.accept(listener, func(conn net.Conn) {
		typed := muxado.NewTypedStreamSession(muxado.Server(tls.Server(conn, s.authority.serverConfig()), nil))
		agent := &session{server: s, conn: conn, mux: muxado.NewHeartbeat(typed, func(time.Duration, bool) {}, nil)}
		defer agent.end()
		for {
			stream, err := agent.mux.AcceptTypedStream()
			if err != nil {
				return
			}
			go agent.answer(stream)
		}
	})
}

func (s *session) end() {
	_ = s.conn.Close()
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	s.leave()
}

func (s *session) leave() {
	s.ended = true
	if a := s.account; a != nil {
		a.endpoints = slices.DeleteFunc(a.endpoints, func(e Endpoint) bool { return e.tunnel != nil && e.tunnel.session == s })
		a.sessions = slices.DeleteFunc(a.sessions, func(other *session) bool { return other == s })
		s.account = nil
	}
}

func (s *session) answer(stream muxado.TypedStream) {
	defer stream.Close()
	var reply any
	var err error
	switch stream.StreamType() {
	case streamAuth:
		reply, err = handle(s, stream, s.authenticate)
	case streamBind:
		reply, err = handle(s, stream, s.bind)
	case streamUnbind:
		reply, err = handle(s, stream, s.unbind)
	case streamPatch:
		reply, err = handle(s, stream, s.patch)
	case streamServerInfo:
		reply = authDetails{Region: defaultRegion}
	default:
		err = fmt.Errorf("there is no call of type %d", stream.StreamType())
	}
	if err != nil {
		reply = errorReply{Error: fmt.Sprintf("%v\n\n%s\n", err, codeOf(err))}
	}
	_ = json.NewEncoder(stream).Encode(reply) //nolint:errchkjson // An agent that has gone needs no reply.
}

func handle[Request, Reply any](s *session, stream muxado.TypedStream, run func(Request) (Reply, error)) (reply Reply, err error) {
	var request Request
	if err := json.NewDecoder(stream).Decode(&request); err != nil {
		return reply, err
	}
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	if s.ended || (s.account == nil) != (stream.StreamType() == streamAuth) {
		return reply, errors.New("an agent must authenticate first, and once")
	}
	return run(request)
}

func (s *session) authenticate(request authRequest) (authReply, error) {
	token := request.Extra.Authtoken
	account := s.server.holder(func(a *Account) bool { return a.credentialOf(token) != nil })
	switch {
	case token == "":
		return authReply{}, badRequest(codeNoAuthtoken, "an authtoken is required")
	case s.server.holder(func(a *Account) bool { return slices.Contains(a.revoked, token) }) != nil:
		return authReply{}, errRevoked
	// Like ngrok, these two repeat the token, which an agent must not pass on.
	case !strings.Contains(token, "_"):
		return authReply{}, badRequest(codeMalformedAuthtoken, "the authtoken is malformed.\nYour authtoken: %s", token)
	case account == nil:
		return authReply{}, badRequest(codeUnknownAuthtoken, "the authtoken is not valid.\nYour authtoken: %s", token)
	case len(account.sessions) >= account.plan.Agents:
		return authReply{}, badRequest(codeAgentQuota, "the account is limited to %d agents at a time", account.plan.Agents)
	}
	s.account, s.token = account, token
	s.Session = Session{
		ID: "ts_" + randomText(idLength), Metadata: request.Extra.Metadata, UserAgent: request.Extra.UserAgent,
		CredentialID: account.credentialOf(token).ID,
	}
	account.sessions = append(account.sessions, s)
	return authReply{
		Version: "3", ClientID: cmp.Or(request.ClientID, randomText(idLength)),
		Extra: authDetails{Region: defaultRegion, Cookie: randomText(idLength), PlanName: account.plan.Name, AgentSessionID: s.ID},
	}, nil
}

// Sessions returns the connected agents, oldest first.
func (a *Account) Sessions() []Session {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	var sessions []Session
	for _, s := range a.sessions {
		sessions = append(sessions, s.Session)
	}
	return sessions
}

// DropSessions cuts every agent's connection, as a network fault would.
func (a *Account) DropSessions() {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	for _, s := range slices.Clone(a.sessions) {
		_ = s.conn.Close()
		s.leave()
	}
}

// Command is something that the dashboard can ask of an agent.
type Command muxado.StreamType

// The commands.
const (
	Restart = Command(streamRestart)
	Stop    = Command(streamStop)
	Update  = Command(streamUpdate)
)

// Command sends one to a session, and returns the agent's refusal if it gives one.
func (a *Account) Command(sessionID string, command Command) error {
	const patience = 30 * time.Second
	a.server.mu.Lock()
	sessions := slices.DeleteFunc(slices.Clone(a.sessions), func(s *session) bool { return s.ID != sessionID })
	a.server.mu.Unlock()
	if len(sessions) == 0 {
		return notFound(0)
	}
	stream, err := sessions[0].mux.OpenTypedStream(muxado.StreamType(command))
	if err != nil {
		return err
	}
	defer stream.Close()
	var reply errorReply
	if err := errors.Join(stream.SetDeadline(time.Now().Add(patience)), json.NewEncoder(stream).Encode(struct{}{})); err != nil {
		return err
	}
	if err := json.NewDecoder(stream).Decode(&reply); err != nil || reply.Error == "" {
		return err
	}
	return errors.New(reply.Error)
}
