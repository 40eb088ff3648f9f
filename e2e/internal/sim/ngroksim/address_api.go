package ngroksim

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/warren-operator/warren/e2e/internal/sim"
)

const maxPageSize = 100

type addressBody struct {
	Address
	URI string `json:"uri"`
}

type addressPage struct {
	Addresses   []addressBody `json:"reserved_addrs"`
	URI         string        `json:"uri"`
	NextPageURI *string       `json:"next_page_uri"`
}

type addressPatch struct {
	Description *string `json:"description"`
	Metadata    *string `json:"metadata"`
}

func createAddress(account *Account, r *http.Request) (any, error) {
	want, err := sim.ReadJSON[reservation](r)
	if err != nil {
		return nil, badBody(err)
	}
	address, err := account.reserve(want)
	if err != nil {
		return nil, err
	}
	return describe(address, r), nil
}

func getAddress(account *Account, r *http.Request) (any, error) {
	i, err := account.indexOf(r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return describe(account.addresses[i], r), nil
}

func patchAddress(account *Account, r *http.Request) (any, error) {
	i, err := account.indexOf(r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	patch, err := sim.ReadJSON[addressPatch](r)
	if err != nil {
		return nil, badBody(err)
	}
	if patch == (addressPatch{}) {
		return nil, badRequest(codeEmptyPatch, "the update changes no field")
	}

	address := account.addresses[i]
	if patch.Description != nil {
		address.Description = *patch.Description
	}
	if patch.Metadata != nil {
		address.Metadata = *patch.Metadata
	}
	if err := checkSizes(address.Description, address.Metadata); err != nil {
		return nil, err
	}
	account.addresses[i] = address
	return describe(address, r), nil
}

func deleteAddress(account *Account, r *http.Request) (any, error) {
	return nil, account.release(r.PathValue("id"))
}

func listAddresses(account *Account, r *http.Request) (any, error) {
	limit, beforeID, err := parsePaging(r.URL.Query())
	if err != nil {
		return nil, err
	}
	page := addressPage{Addresses: []addressBody{}, URI: collectionURI(r)}
	for _, address := range slices.Backward(account.addresses) {
		if beforeID != "" && address.ID >= beforeID {
			continue
		}
		if len(page.Addresses) == limit {
			next := url.Values{"before_id": {page.Addresses[limit-1].ID}, "limit": {strconv.Itoa(limit)}}
			page.NextPageURI = new(page.URI + "?" + next.Encode())
			break
		}
		page.Addresses = append(page.Addresses, describe(address, r))
	}
	return page, nil
}

func parsePaging(query url.Values) (limit int, beforeID string, err error) {
	limit = maxPageSize
	for name := range query {
		switch value := query.Get(name); name {
		case "limit":
			if limit, err = strconv.Atoi(value); err != nil || limit < 1 || limit > maxPageSize {
				return 0, "", badRequest(codeBadValue, "limit must be from 1 to %d, not %q", maxPageSize, value)
			}
		case "before_id":
			if err := checkIDPrefix(value); err != nil {
				return 0, "", err
			}
			beforeID = value
		default:
			return 0, "", badRequest(codeUnknownField, "the simulator has no parameter %q", name)
		}
	}
	return limit, beforeID, nil
}

func describe(address Address, r *http.Request) addressBody {
	return addressBody{Address: address, URI: collectionURI(r) + "/" + address.ID}
}

// collectionURI points back at this server, since clients follow the links in replies.
func collectionURI(r *http.Request) string {
	uri := url.URL{Scheme: "http", Host: r.Host, Path: "/reserved_addrs"}
	if r.TLS != nil {
		uri.Scheme = "https"
	}
	return uri.String()
}
