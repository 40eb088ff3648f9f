package ngroksim

import (
	"cmp"
	"fmt"
	"slices"
)

const defaultRegion = "us"

var regions = []string{defaultRegion, "ap", "au", "eu", "in", "jp", "sa"}

// Address is a reserved TCP address.
type Address struct {
	Record
	// Addr is host and port, such as 1.tcp.ngrok.io:27919.
	Addr   string `json:"addr"`
	Region string `json:"region"`
}

type newAddress struct {
	notes
	Region string `json:"region"`
}

var addressKind = &kind{
	path: "reserved_addrs", idPrefix: "ra_", filterable: []string{"addr", "region"},
	descriptionTooLong: 504, metadataTooLong: 505, emptyPatch: 506,
}

var addressAPI = collection[Address, newAddress, notes]{
	kind:   addressKind,
	of:     func(a *Account) table[Address] { return a.addresses },
	create: (*Account).reserve,
	update: func(_ *Account, address Address, patch notes) (_ Address, err error) {
		address.Record, err = addressKind.annotate(address.Record, patch)
		return address, err
	},
	remove: func(a *Account, id string) error { return a.addresses.remove(addressKind, id) },
}

// Addresses returns the reserved addresses, oldest first.
func (a *Account) Addresses() []Address { return snapshot(a, &a.addresses) }

// Reserve reserves an address in the default region.
func (a *Account) Reserve(description, metadata string) (Address, error) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	return a.reserve(newAddress{notes: notes{&description, &metadata}})
}

// Release gives up the address with this ID, for good. What is bound to it stays until it reconnects.
func (a *Account) Release(id string) error {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	return addressAPI.remove(a, id)
}

func (a *Account) reserve(want newAddress) (Address, error) {
	region := cmp.Or(want.Region, defaultRegion)
	switch {
	case !slices.Contains(regions, region):
		return Address{}, badRequest(codeBadRegion, "there is no region %q", region)
	case a.plan.Addresses == 0:
		return Address{}, badRequest(codeAddressesNotInPlan, "the account's plan has no reserved addresses")
	case len(a.addresses) >= a.plan.Addresses:
		return Address{}, badRequest(codeAddressQuota, "the account is limited to %d reserved addresses", a.plan.Addresses)
	}
	record, err := a.server.newRecord(addressKind, want.notes)
	if err != nil {
		return Address{}, err
	}
	address := Address{Record: record, Addr: hostAndPort(a.server.issued, region), Region: region}
	a.addresses = append(a.addresses, address)
	return address, nil
}

// hostAndPort scatters serial numbers over the ports. The stride is coprime with
// their number, so no address is ever given out twice.
func hostAndPort(serial int, region string) string {
	const firstPort, ports, stride = 20000, 10000, 7919
	domain := "tcp.ngrok.io"
	if region != defaultRegion {
		domain = "tcp." + region + ".ngrok.io"
	}
	return fmt.Sprintf("%d.%s:%d", 1+serial/ports, domain, firstPort+serial*stride%ports)
}
