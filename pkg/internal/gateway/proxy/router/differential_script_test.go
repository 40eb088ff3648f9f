package router

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
)

// script is a request, and the answer that the backend is to give.
type script struct {
	protocol                  int
	method, host, path, query string
	header, trailer           http.Header
	body                      string
	// chunked leaves the body's length unsaid.
	chunked bool
	// expect makes the client wait for 100 Continue, and refused makes the backend answer without reading the body.
	expect, refused bool
	halfClose       bool

	reply replyScript
	// broken makes the backend abort its response after the last piece.
	broken bool
}

type replyScript struct {
	// hints are sent as 103s.
	hints           []http.Header
	status          int
	header, trailer http.Header
	announceTrailer bool
	pieces          []string
	// slow makes the backend wait, after the head and after each piece, until the client has got it.
	slow bool
	// asFile leaves the status and the body to http.ServeContent, which serves ranges and conditions.
	asFile bool
}

func (s *script) String() string {
	return fmt.Sprintf("%s %s%s %v, a body of %d bytes (chunked %t, expect %t, refused %t, half-close %t), trailer %v; "+
		"reply %d %v in %d pieces (slow %t, file %t, broken %t), trailer %v",
		s.method, s.path, s.query, s.header, len(s.body), s.chunked, s.expect, s.refused, s.halfClose, s.trailer,
		s.reply.status, s.reply.header, len(s.reply.pieces), s.reply.slow, s.reply.asFile, s.broken, s.reply.trailer)
}

var (
	oddSegments = []string{
		"a", "Index.HTML", "", "a%2Fb", "a%2fb", "%7Euser", "%41", "%20", "%25", "%252e", "%C3%a9", "a+b", "a;v=1", "a:b@c", "(x),y=*!$&'",
		"[0]", "a|b", "{id}", "^", `"q"`, "...", ".well-known", "%00", "%3F%23", "%5C",
	}
	oddParameters = []string{
		"a=1", "a=2", "b", "c=", "=d", "", "e=1;f=2", "g=%zz", "h=100%", "i=a+b%20c", "j[]=1", "k=%2f%2F", "l==", "m=?/", "n=é", "o={|}", "z=1&a=0",
	}
	oddRequestHeaders = [][2]string{
		{"Accept", "*/*"},
		{"Accept", "text/html, a/b;q=0.1"},
		{"Accept-Encoding", "gzip, br"},
		{"Authorization", "Bearer abc"},
		{"Cookie", "a=1; b=2"},
		{"Cookie", `c="x y"`},
		{"X-List", "1"},
		{"X-List", "1"},
		{"X-List", "2,  3"},
		{"X-Empty", ""},
		{"X_under", "é\tx"},
		{"X-Long", strings.Repeat("x", 5000)},
		{"Via", "1.1 edge"},
		{"Te", "trailers"},
		{"Origin", "null"},
		{"Cache-Control", "max-age=0"},
		{"Content-Type", "application/grpc"},
		{"Traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"},
	}
	oddResponseHeaders = [][2]string{
		{"Set-Cookie", "a=1; Path=/"},
		{"Set-Cookie", "b=2; Expires=Wed, 21 Oct 2026 07:28:00 GMT"},
		{"Vary", "Accept"},
		{"Vary", "Cookie"},
		{"Content-Type", "text/html;charset=UTF-8"},
		{"Content-Encoding", "gzip"},
		{"Location", "http://10.0.0.1/a/../%7e"},
		{"Date", "Mon, 01 Jan 2001 00:00:00 GMT"},
		{"X-Empty", ""},
		{"Server", "backend"},
		{"Www-Authenticate", `Basic realm="a"`},
		{"Access-Control-Allow-Origin", "*"},
		{"X-Checksum", "in the head"},
	}
	oddTrailers = [][2]string{{"X-Checksum", "1"}, {"X-Checksum", "2"}, {"Grpc-Status", "0"}, {"Server-Timing", "db;dur=1"}}
)

// dice makes the choices of a script.
type dice struct{ *rand.Rand }

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) joined(parts []string, separator string) string {
	chosen := make([]string, 1+d.IntN(4))
	for i := range chosen {
		chosen[i] = oneOf(d, parts...)
	}
	return strings.Join(chosen, separator)
}

func (d dice) header(lines [][2]string, count int) http.Header {
	header := http.Header{}
	for range count {
		line := oneOf(d, lines...)
		header.Add(line[0], line[1])
	}
	return header
}

// text has a length on either side of the sizes of the buffers on its way.
func (d dice) text() string {
	length := oneOf(d, 1, 7, 100, 2049, 4097, 70_000)
	return strings.Repeat("<p>"+strconv.Itoa(d.Int())+"\r\n\x00", length)[:length]
}

func generateScript(random *rand.Rand, protocol int, fit func(*script)) *script {
	d := dice{random}
	s := &script{
		protocol: protocol,
		method:   oneOf(d, "GET", "GET", "GET", "HEAD", "POST", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND"),
		host:     oneOf(d, "shop.example.com", "SHOP.Example.com.", "shop.example.com:8080", "[fd00::1]:80"),
		path:     "/" + strings.TrimLeft(d.joined(oddSegments, "/"), "/"),
		query:    oneOf(d, "", "?", "?"+d.joined(oddParameters, "&"), "?"+d.joined(oddParameters, "&")),
		header:   d.header(oddRequestHeaders, d.IntN(8)),
	}
	if fit != nil {
		fit(s)
	}
	if te := s.header["Te"]; te != nil {
		s.header["Te"] = te[:1]
	}
	if d.oneIn(2) {
		s.header.Set("User-Agent", "curl/8")
	}
	if protocol == 1 && d.oneIn(4) {
		s.header["Connection"], s.header["Keep-Alive"], s.header["X-Hop"] = []string{"keep-alive, x-hop"}, []string{"timeout=5"}, []string{"1"}
	}
	d.addBody(s)
	s.halfClose = protocol == 1 && !s.expect && d.oneIn(5)
	d.addReply(s)
	return s
}

func (d dice) addBody(s *script) {
	if s.method == http.MethodHead || (s.method == http.MethodGet && !d.oneIn(8)) || d.oneIn(4) {
		return
	}
	s.body, s.chunked, s.expect = d.text(), d.oneIn(2), d.oneIn(3)
	s.refused = s.expect && d.oneIn(2)
	if (s.chunked || s.protocol == 2) && !s.refused && d.oneIn(2) {
		s.trailer = d.header(oddTrailers, 1+d.IntN(3))
	}
}

func (d dice) addReply(s *script) {
	r := &s.reply
	r.header = d.header(oddResponseHeaders, d.IntN(6))
	for range oneOf(d, 0, 0, 0, 1, 2) {
		r.hints = append(r.hints, http.Header{"Link": {"</a.css>; rel=preload", "</" + strconv.Itoa(d.Int()) + ">"}})
	}
	r.status = oneOf(d, 200, 200, 200, 201, 204, 299, 302, 304, 401, 404, 500, 503)
	switch {
	case s.refused:
		r.status, r.pieces = oneOf(d, 401, 413, 417), []string{"no"}
	case s.body == "" && d.oneIn(4):
		r.asFile, r.pieces = true, []string{d.text()}
		r.header.Set("Etag", `"1"`)
		s.header.Set(oneOf(d, "If-Range", "If-None-Match", "If-Match"), oneOf(d, `"1"`, `"2"`))
		s.header.Set("Range", oneOf(d, "bytes=0-0", "bytes=-5", "bytes=3-", "bytes=0-1,4-5", "bytes=999999-"))
	case r.status != http.StatusNoContent && r.status != http.StatusNotModified:
		d.addReplyBody(s)
	}
}

func (d dice) addReplyBody(s *script) {
	r := &s.reply
	for range d.IntN(4) {
		r.pieces = append(r.pieces, d.text())
	}
	if s.method == http.MethodHead {
		r.header.Set("Content-Length", strconv.Itoa(len(strings.Join(r.pieces, ""))))
		return
	}
	r.slow = d.oneIn(2)
	s.broken = r.slow && d.oneIn(5)
	switch length := len(strings.Join(r.pieces, "")); d.IntN(4) {
	case 0:
		r.header.Set("Content-Type", "text/event-stream")
		r.pieces, r.slow = []string{": hello\n\n", "data: 1\n\n", "id: 2\ndata: 2\n\n"}, true
	case 1:
		r.trailer, r.announceTrailer = d.header(oddTrailers, 1+d.IntN(3)), d.oneIn(2)
	default:
		if s.broken {
			length++
		}
		r.header.Set("Content-Length", strconv.Itoa(length))
		// An empty response is complete with its head, so a backend that then waits has nothing to wait for.
		r.slow = r.slow && length > 0
	}
}
