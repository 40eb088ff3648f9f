package snapshot

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"net"
	"slices"
	"sync"
)

const (
	// Key is where a Secret holds a snapshot.
	Key = "snapshot.json.gz"

	// maxStored is what a Secret can hold, and maxExpanded bounds a proxy's memory.
	maxStored   = 1 << 20
	maxExpanded = 64 << 20
)

// ErrTooLarge says that a snapshot does not fit its Secret.
var ErrTooLarge = errors.New("the configuration is too large")

// Each route has a line of the JSON to itself. An Encoder and a Decoder can then reuse their work on the routes that have not changed:
//
//	{"listeners":[...],"routes":[
//	{"name":"HTTPRoute/shop/cart",...}
//	,{"name":"HTTPRoute/shop/till",...}
//	]}
const (
	routesBegin = `"routes":[`
	routesEnd   = "]}"
)

// Encode returns a snapshot as compressed JSON. Equal snapshots give equal bytes.
func Encode(s *Snapshot) ([]byte, error) { return new(Encoder).Encode(s) }

// Decode reads what Encode returned.
func Decode(stored []byte) (*Snapshot, error) { return new(Decoder).Decode(stored) }

// Encoder encodes one proxy's snapshots in turn. It knows a route by the memory that holds its rules, which must therefore never be changed.
type Encoder struct {
	lines map[routeIdentity][]byte
}

type routeIdentity struct {
	name      string
	realIP    bool
	firstRule *Rule
	rules     int
}

func (r *Route) identity() routeIdentity {
	id := routeIdentity{name: r.Name, realIP: r.RealIP, rules: len(r.Rules)}
	if len(r.Rules) > 0 {
		id.firstRule = &r.Rules[0]
	}
	return id
}

// compressors are pooled, because each takes over a megabyte.
var compressors = sync.Pool{New: func() any {
	zipper, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // This fails only for an unknown level.
	return zipper
}}

// Encode is the function Encode.
func (e *Encoder) Encode(s *Snapshot) ([]byte, error) {
	parts, err := e.marshal(s)
	if err != nil {
		return nil, err
	}
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	if size > maxExpanded {
		return nil, fmt.Errorf("%w: it takes %d bytes, and the limit is %d", ErrTooLarge, size, maxExpanded)
	}
	var stored bytes.Buffer
	zipper := compressors.Get().(*gzip.Writer)
	defer compressors.Put(zipper)
	zipper.Reset(&stored)
	if _, err := parts.WriteTo(zipper); err != nil {
		return nil, err
	}
	if err := zipper.Close(); err != nil {
		return nil, err
	}
	if stored.Len() > maxStored {
		return nil, fmt.Errorf("%w: compressed it takes %d bytes, and a Secret holds %d", ErrTooLarge, stored.Len(), maxStored)
	}
	return stored.Bytes(), nil
}

// marshal returns a snapshot's JSON in parts.
func (e *Encoder) marshal(s *Snapshot) (net.Buffers, error) {
	withoutRoutes := *s
	withoutRoutes.Routes = nil
	head, err := json.Marshal(&withoutRoutes)
	if err != nil || len(s.Routes) == 0 {
		e.lines = nil
		return net.Buffers{head}, err
	}
	if head = bytes.TrimSuffix(head, []byte("}")); len(head) > len("{") {
		head = append(head, ',')
	}
	parts := append(make(net.Buffers, 0, len(s.Routes)+2), append(head, routesBegin+"\n"...))
	lines := make(map[routeIdentity][]byte, len(s.Routes))
	for i := range s.Routes {
		id := s.Routes[i].identity()
		line := e.lines[id]
		if line == nil {
			route, err := json.Marshal(&s.Routes[i])
			if err != nil {
				return nil, err
			}
			line = slices.Concat([]byte(","), route, []byte("\n"))
		}
		lines[id], parts = line, append(parts, line)
	}
	e.lines, parts[1] = lines, parts[1][len(","):]
	return append(parts, []byte(routesEnd)), nil
}

// Decoder decodes one proxy's snapshots in turn. They share the routes that they have in common, so none may be changed.
type Decoder struct {
	// routes are those of the last snapshot, by a hash of their lines. The seed is secret, so no route can be made to collide with another.
	routes map[uint64]Route
	seed   maphash.Seed
}

// Decode is the function Decode.
func (d *Decoder) Decode(stored []byte) (*Snapshot, error) {
	plain, err := gzip.NewReader(bytes.NewReader(stored))
	if err != nil {
		return nil, fmt.Errorf("expanding the snapshot: %w", err)
	}
	s, err := d.read(io.LimitReader(plain, maxExpanded+1))
	if err != nil {
		return nil, fmt.Errorf("reading the snapshot: %w", err)
	}
	return s, nil
}

// read goes on to the end of its input, which makes gzip verify its checksum.
func (d *Decoder) read(plain io.Reader) (*Snapshot, error) {
	s, buffered := &Snapshot{}, bufio.NewReader(plain)
	head, err := buffered.ReadBytes('\n')
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if !bytes.HasSuffix(head, []byte(routesBegin+"\n")) {
		d.routes = nil
		return s, unmarshalStrict(io.MultiReader(bytes.NewReader(head), buffered), s)
	}
	if err := unmarshalStrict(bytes.NewReader(append(head, routesEnd...)), s); err != nil {
		return nil, err
	}
	s.Routes, err = d.readRoutes(buffered)
	return s, err
}

func (d *Decoder) readRoutes(plain io.Reader) ([]Route, error) {
	if d.routes == nil {
		d.seed = maphash.MakeSeed()
	}
	lines := bufio.NewScanner(plain)
	lines.Buffer(nil, maxExpanded)
	routes, byHash := make([]Route, 0, len(d.routes)+1), make(map[uint64]Route, len(d.routes)+1)
	for lines.Scan() {
		if string(lines.Bytes()) == routesEnd {
			if lines.Scan() || lines.Err() != nil {
				break
			}
			d.routes = byHash
			return routes, nil
		}
		line := bytes.TrimPrefix(lines.Bytes(), []byte(","))
		hash := maphash.Bytes(d.seed, line)
		route, known := d.routes[hash]
		if !known {
			fresh := &Route{}
			if err := unmarshalStrict(bytes.NewReader(line), fresh); err != nil {
				return nil, err
			}
			route = *fresh
		}
		routes, byHash[hash] = append(routes, route), route
	}
	return nil, cmp.Or(lines.Err(), errWrongEnd)
}

var errWrongEnd = errors.New("it does not end where it should")

func unmarshalStrict[T any](plain io.Reader, into *T) error {
	decoder := json.NewDecoder(plain)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.Join(errWrongEnd, err)
	}
	return nil
}
