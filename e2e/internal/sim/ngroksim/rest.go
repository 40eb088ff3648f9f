package ngroksim

import (
	"encoding/json"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/warren-operator/warren/e2e/internal/sim"
)

const maxPageSize = 100

// collection serves resources of type T, which are made from a C and patched with a P.
type collection[T resource, C, P any] struct {
	*kind
	of     func(*Account) table[T]
	create func(*Account, C) (T, error)
	update func(*Account, T, P) (T, error)
	remove func(a *Account, id string) error
}

func (c collection[T, C, P]) mount(s *Server, mux *http.ServeMux) {
	mux.Handle("POST /"+c.path, s.endpoint(http.StatusCreated, c.post))
	mux.Handle("GET /"+c.path, s.endpoint(http.StatusOK, c.list))
	mux.Handle("GET /"+c.path+"/{id}", s.endpoint(http.StatusOK, c.get))
	mux.Handle("PATCH /"+c.path+"/{id}", s.endpoint(http.StatusOK, c.patch))
	mux.Handle("DELETE /"+c.path+"/{id}", s.endpoint(http.StatusNoContent, func(a *Account, r *http.Request) (any, error) {
		return nil, c.remove(a, r.PathValue("id"))
	}))
}

func (c collection[T, C, P]) post(a *Account, r *http.Request) (any, error) {
	want, err := sim.ReadJSON[C](r)
	if err != nil {
		return nil, badBody(err)
	}
	created, err := c.create(a, want)
	if err != nil {
		return nil, err
	}
	return render(created, r), nil
}

func (c collection[T, C, P]) get(a *Account, r *http.Request) (any, error) {
	item, err := c.of(a).get(c.kind, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return render(*item, r), nil
}

func (c collection[T, C, P]) patch(a *Account, r *http.Request) (any, error) {
	item, err := c.of(a).get(c.kind, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	changes, err := sim.ReadJSON[P](r)
	if err != nil {
		return nil, badBody(err)
	}
	if c.emptyPatch != 0 && reflect.ValueOf(changes).IsZero() {
		return nil, badRequest(c.emptyPatch, "the update changes no field")
	}
	updated, err := c.update(a, *item, changes)
	if err != nil {
		return nil, err
	}
	*item = updated
	return render(updated, r), nil
}

func (c collection[T, C, P]) list(a *Account, r *http.Request) (any, error) {
	query := r.URL.Query()
	page, err := c.parsePage(query)
	if err != nil {
		return nil, err
	}
	items, uri := []document{}, link(r, c.path)
	var next *string
	for _, item := range slices.Backward(c.of(a)) {
		if page.beforeID != "" && item.record().ID >= page.beforeID {
			continue
		}
		rendered := render(item, r)
		if matches, err := page.filter(rendered); err != nil {
			return nil, err
		} else if !matches {
			continue
		}
		if len(items) == page.limit {
			next = new(uri + "?" + query.Encode())
			break
		}
		items = append(items, rendered)
		query.Set("before_id", item.record().ID)
	}
	return document{c.path: items, "uri": uri, "next_page_uri": next}, nil
}

type page struct {
	limit    int
	beforeID string
	filter   filter
}

func (k *kind) parsePage(query url.Values) (p page, err error) {
	p = page{limit: maxPageSize, filter: func(document) (bool, error) { return true, nil }}
	for name := range query {
		switch value := query.Get(name); name {
		case "limit":
			if p.limit, err = strconv.Atoi(value); err != nil || p.limit < 1 || p.limit > maxPageSize {
				err = badRequest(codeBadValue, "limit must be from 1 to %d, not %q", maxPageSize, value)
			}
		case "before_id":
			p.beforeID, err = value, k.checkID(value)
		case "filter":
			p.filter, err = k.parseFilter(value)
		default:
			err = badRequest(codeUnknownField, "there is no parameter %q", name)
		}
		if err != nil {
			return p, err
		}
	}
	return p, nil
}

// document is a JSON object.
type document = map[string]any

// render gives a resource, and each reference in it, its uri.
func render(item resource, r *http.Request) document {
	var rendered document
	encoded, err := json.Marshal(item)
	if err == nil {
		err = json.Unmarshal(encoded, &rendered)
	}
	if err != nil {
		panic(err)
	}
	addURI(rendered, r)
	for _, field := range rendered {
		if ref, isObject := field.(document); isObject {
			addURI(ref, r)
		}
	}
	return rendered
}

func addURI(object document, r *http.Request) {
	id, _ := object["id"].(string)
	for _, k := range []*kind{addressKind, domainKind, endpointKind, ipPolicyKind, ipRuleKind, credentialKind} {
		if strings.HasPrefix(id, k.idPrefix) {
			object["uri"] = link(r, k.path+"/"+id)
		}
	}
}

// link points back at this server, since clients follow the links in replies.
func link(r *http.Request, path string) string {
	uri := url.URL{Scheme: "http", Host: r.Host, Path: "/" + path}
	if r.TLS != nil {
		uri.Scheme = "https"
	}
	return uri.String()
}
