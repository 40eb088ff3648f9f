package ngroksim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	addressIDPrefix     = "ra_"
	defaultRegion       = "us"
	maxDescriptionBytes = 255
	maxMetadataBytes    = 4096
)

var regions = []string{defaultRegion, "ap", "au", "eu", "in", "jp", "sa"}

// Address is a reserved TCP address.
type Address struct {
	ID string `json:"id"`
	// Addr is host and port, such as 1.tcp.ngrok.io:27919.
	Addr        string    `json:"addr"`
	Region      string    `json:"region"`
	Description string    `json:"description,omitempty"`
	Metadata    string    `json:"metadata,omitempty"`
	CreatedAt   time.Time `json:"created_at"`
}

type reservation struct {
	Description string `json:"description"`
	Metadata    string `json:"metadata"`
	Region      string `json:"region"`
}

func (a *Account) reserve(want reservation) (Address, error) {
	region := cmp.Or(want.Region, defaultRegion)
	switch {
	case !slices.Contains(regions, region):
		return Address{}, badRequest(codeBadRegion, "there is no region %q", region)
	case a.quota == 0:
		return Address{}, badRequest(codeNotInPlan, "the account's plan has no reserved addresses")
	case len(a.addresses) >= a.quota:
		return Address{}, badRequest(codeAddressQuota, "the account is limited to %d reserved addresses", a.quota)
	}
	if err := checkSizes(want.Description, want.Metadata); err != nil {
		return Address{}, err
	}

	a.server.issued++
	address := Address{
		ID:          addressID(a.server.issued),
		Addr:        hostAndPort(a.server.issued, region),
		Region:      region,
		Description: want.Description,
		Metadata:    want.Metadata,
		CreatedAt:   a.server.now().UTC().Truncate(time.Second),
	}
	a.addresses = append(a.addresses, address)
	return address, nil
}

func (a *Account) release(id string) error {
	i, err := a.indexOf(id)
	if err != nil {
		return err
	}
	a.addresses = slices.Delete(a.addresses, i, i+1)
	return nil
}

func (a *Account) indexOf(id string) (int, error) {
	if err := checkIDPrefix(id); err != nil {
		return 0, err
	}
	i := slices.IndexFunc(a.addresses, func(address Address) bool { return address.ID == id })
	if i < 0 {
		return 0, errNotFound
	}
	return i, nil
}

func checkIDPrefix(id string) error {
	if !strings.HasPrefix(id, addressIDPrefix) {
		return badRequest(codeWrongIDPrefix, "%q is not the ID of a reserved address", id)
	}
	return nil
}

func checkSizes(description, metadata string) error {
	switch {
	case len(description) > maxDescriptionBytes:
		return badRequest(codeDescriptionTooLong, "the description is over %d bytes", maxDescriptionBytes)
	case len(metadata) > maxMetadataBytes:
		return badRequest(codeMetadataTooLong, "the metadata is over %d bytes", maxMetadataBytes)
	}
	return nil
}

// addressID sorts by age, so that before_id still works once that address is gone.
func addressID(serial int) string {
	const digits = 8
	return fmt.Sprintf("%s%0*d%s", addressIDPrefix, digits, serial, randomText(idLength-digits))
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
