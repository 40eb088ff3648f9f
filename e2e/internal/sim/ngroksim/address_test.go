package ngroksim_test

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ngrok/ngrok-api-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAddressIsReservedUpdatedAndReleased(t *testing.T) {
	f := newFixture(t)

	created, err := f.client.Create(t.Context(), &ngrok.ReservedAddrCreate{Description: "database", Metadata: "v1"})
	require.NoError(t, err)
	assert.Regexp(t, `^ra_[0-9A-Za-z]{27}$`, created.ID)
	assert.Regexp(t, `^\d\.tcp\.ngrok\.io:\d{5}$`, created.Addr)
	assert.Equal(t, "us", created.Region)
	assert.Equal(t, "2026-03-01T12:00:00Z", created.CreatedAt)

	_, err = f.client.Update(t.Context(), &ngrok.ReservedAddrUpdate{ID: created.ID, Metadata: new("v2")})
	require.NoError(t, err)
	read, err := f.client.Get(t.Context(), created.ID)
	require.NoError(t, err)
	created.Metadata = "v2"
	assert.Equal(t, created, read)

	require.NoError(t, f.client.Delete(t.Context(), created.ID))
	assert.Empty(t, f.account.Addresses())
	assert.True(t, ngrok.IsNotFound(f.client.Delete(t.Context(), created.ID)))

	var statuses []int
	for _, call := range f.Calls() {
		statuses = append(statuses, call.Status)
	}
	assert.Equal(t, []int{201, 200, 200, 204, 404}, statuses)
}

func TestAddressBelongsToItsRegion(t *testing.T) {
	created, err := newFixture(t).client.Create(t.Context(), &ngrok.ReservedAddrCreate{Region: "eu"})
	require.NoError(t, err)
	assert.Contains(t, created.Addr, ".tcp.eu.ngrok.io:")
}

func TestBadValuesAreRefused(t *testing.T) {
	f := newFixture(t)
	largest, err := f.account.Reserve(strings.Repeat("d", 255), strings.Repeat("m", 4096))
	require.NoError(t, err)

	for code, want := range map[int]*ngrok.ReservedAddrCreate{
		500: {Region: "moon"},
		504: {Description: largest.Description + "d"},
		505: {Metadata: largest.Metadata + "m"},
	} {
		_, err := f.client.Create(t.Context(), want)
		assertCode(t, code, err)
	}
	for code, want := range map[int]*ngrok.ReservedAddrUpdate{
		227: {ID: "ep_1", Metadata: new("m")},
		505: {ID: largest.ID, Description: new("short"), Metadata: new(largest.Metadata + "m")},
		506: {ID: largest.ID},
	} {
		_, err := f.client.Update(t.Context(), want)
		assertCode(t, code, err)
	}
	require.Len(t, f.account.Addresses(), 1)
	assert.Equal(t, largest, f.account.Addresses()[0])

	addresses := f.client.List(&ngrok.Paging{Limit: new("101")})
	assert.False(t, addresses.Next(t.Context()))
	assertCode(t, 215, addresses.Err())
}

func TestQuotaHoldsUnderConcurrentCalls(t *testing.T) {
	f := newFixture(t)
	var callers sync.WaitGroup
	for range 110 {
		callers.Go(func() {
			if _, err := f.client.Create(t.Context(), nil); err != nil {
				assertCode(t, 502, err)
			}
		})
	}
	callers.Wait()
	assert.Len(t, f.account.Addresses(), 100)
}

func TestFreePlanHasNoAddresses(t *testing.T) {
	f := newFixture(t)
	f.account.SetAddressQuota(0)
	_, err := f.client.Create(t.Context(), nil)
	assertCode(t, 501, err)
}

func TestListingPagesNewestFirst(t *testing.T) {
	f := newFixture(t)
	f.account.SetAddressQuota(200)
	var want []string
	for range 200 {
		want = append(want, f.reserve(t).ID)
	}
	slices.Reverse(want)

	var got []string
	addresses := f.client.List(nil)
	for addresses.Next(t.Context()) {
		got = append(got, addresses.Item().ID)
		// Releasing as we go takes away the address that the next page starts from.
		require.NoError(t, f.account.Release(addresses.Item().ID))
	}
	require.NoError(t, addresses.Err())
	assert.Equal(t, want, got)
	assert.Len(t, f.Calls(), 2, "two pages of 100, and nothing done by hand is logged")
}

func TestReleasedAddressNeverComesBack(t *testing.T) {
	f := newFixture(t)
	const reservations = 12000 // More than one host has ports for.
	distinct := map[string]bool{}
	for range reservations {
		address := f.reserve(t)
		distinct[address.Addr] = true
		require.NoError(t, f.account.Release(address.ID))
	}
	assert.Zero(t, reservations-len(distinct), "addresses given out twice")
}

func TestAccountsCannotSeeEachOthersAddresses(t *testing.T) {
	f := newFixture(t)
	address := f.reserve(t)
	stranger := f.clientFor(f.AddAccount().APIKey)

	assert.True(t, ngrok.IsNotFound(stranger.Delete(t.Context(), address.ID)))
	addresses := stranger.List(nil)
	assert.False(t, addresses.Next(t.Context()))
	require.NoError(t, addresses.Err())
}
