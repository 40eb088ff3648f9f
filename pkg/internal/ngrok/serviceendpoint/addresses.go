package serviceendpoint

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	ngrokaccount "github.com/warren-operator/warren/pkg/internal/ngrok/account"
	ngrokapi "github.com/warren-operator/warren/pkg/internal/ngrok/api"
	"github.com/warren-operator/warren/pkg/internal/ngrok/takeover"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// addressClient reads, claims, reserves and gives up one Service's TCP addresses during one reconcile.
type addressClient struct {
	account *ngrokaccount.Client
	service *corev1.Service
}

func keyOf(address ngrokapi.Address) claim.Key { return ngrokaccount.AddressKey(address.Addr) }

// own returns the addresses that are marked for the Service, and that no other object has claimed since.
func (a addressClient) own(ctx context.Context) ([]ngrokapi.Address, error) {
	all, err := a.account.API.Addresses(ctx)
	if err != nil {
		return nil, err
	}
	for _, spec := range a.account.HeldClaims(v1alpha1.ClaimAddress) {
		exists := slices.ContainsFunc(all, func(address ngrokapi.Address) bool { return address.Addr == spec.Name })
		if err := a.account.CheckSameAccount(spec); err != nil && !exists {
			return nil, err
		}
	}
	return without(ngrokaccount.Owned(a.account, all), func(address ngrokapi.Address) bool {
		spec := a.account.Claims.Get(keyOf(address))
		return len(spec.Holders) > 0 && claim.Find(spec, a.account.Holder) == nil || a.checkMayInherit(address) != nil
	}), nil
}

// checkMayInherit refuses a discovered cluster the address of an earlier cluster of its name, unless its grant covers
// that address. Whoever wrote the cluster's Secret chose the name, so this takes the same grant as taking an address over.
func (a addressClient) checkMayInherit(address ngrokapi.Address) error {
	if !a.account.Access.IsDiscovered() || address.Mark().ClusterID == a.account.Holder.ClusterID || a.account.Holds(keyOf(address)) {
		return nil
	}
	if host, err := a.checkGrantCovers(address); err != nil {
		return ngrokaccount.OwnedElsewhere.Stalled(
			"an earlier cluster of this name had an address for this Service; to get it back, add %s to the hostnames of this cluster's grant on the hub", host)
	}
	return nil
}

// ownOrAdopted is own, but for a Service without an address it adopts the one that ngrok-operator reserved, if there is one.
func (a addressClient) ownOrAdopted(ctx context.Context, children []child, port corev1.ServicePort) ([]ngrokapi.Address, error) {
	if own, err := a.own(ctx); err != nil || len(own) > 0 {
		return own, err
	}
	address, found, err := takeoverView(a.account.Scope, a.service, children).FindAddress(ctx, a.account)
	if !found {
		return nil, err
	}
	if address, err = a.claimAndMark(ctx, portAddress{port, address}, true, func(spec *claim.Spec) { spec.ProviderID = address.ID }); err != nil {
		return nil, err
	}
	log.FromContext(ctx).Info("Adopted an address", "address", address.Addr)
	return []ngrokapi.Address{address}, nil
}

// usable returns the addresses that the Service's ports may have: those that it uses, those that await release and whose ports
// have returned, and, if it leaves the choice of URL to Warren, those that it adopts or takes over.
func (a addressClient) usable(ctx context.Context, ports []corev1.ServicePort, children []child, warrenChooses bool) (usable []ngrokapi.Address, err error) {
	var own, givenUp []ngrokapi.Address
	needsAddress := warrenChooses && len(ports) > 0
	if needsAddress {
		own, err = a.ownOrAdopted(ctx, children, ports[0])
	} else {
		own, err = a.own(ctx)
	}
	for _, address := range own {
		if a.account.AwaitsRelease(keyOf(address)) && a.account.Scope.Policy != reconcile.DetachOnDelete {
			givenUp = append(givenUp, address)
		} else {
			usable = append(usable, address)
		}
	}
	if err == nil && needsAddress {
		usable, err = a.takeOverFromOriginal(ctx, ports, usable)
	}
	if err != nil {
		return nil, err
	}
	for _, returned := range matchFormerAddresses(ports, usable, givenUp) {
		usable = append(usable, returned.address)
	}
	if needsAddress && len(usable) == 0 {
		return nil, a.checkNotACopy(ctx, children)
	}
	return usable, nil
}

// reserve claims the plan's addresses, and reserves those that its ports lack. It returns the first reason why
// a port is not served. After a failure nothing more is reserved, but the addresses that exist are still claimed.
func (a addressClient) reserve(ctx context.Context, p *plan, region v1alpha1.NgrokRegion) (failed error) {
	for _, address := range p.surplus {
		failed = cmp.Or(failed, a.claimOwn(ctx, address))
	}
	for i, port := range p.ports {
		if port.address.ID != "" {
			failed = cmp.Or(failed, a.keepForPort(ctx, port.portAddress))
		} else if port.serveAddress && failed == nil {
			p.ports[i].address, failed = a.reserveForPort(ctx, port.port, region)
		}
	}
	if failed = cmp.Or(failed, p.problem); failed != nil {
		return failed
	}
	return a.account.EndIntent(ctx, v1alpha1.ClaimAddress)
}

// keepForPort claims one of the Service's addresses, and brings the port in its mark up to date.
func (a addressClient) keepForPort(ctx context.Context, p portAddress) error {
	err := a.claimOwn(ctx, p.address)
	if notes := a.notes(p.port, p.address.Mark().Adopted); err == nil && notes.Metadata != p.address.Metadata {
		_, err = ngrokapi.Update(ctx, a.account.API, p.address, notes)
	}
	return err
}

// reserveForPort reserves and claims a new address. It returns the address even if claiming it failed.
func (a addressClient) reserveForPort(ctx context.Context, port corev1.ServicePort, region v1alpha1.NgrokRegion) (reserved ngrokapi.Address, _ error) {
	all, err := a.account.API.Addresses(ctx)
	if err != nil {
		return reserved, err
	}
	err = ngrokaccount.Create(ctx, a.account, v1alpha1.ClaimAddress, "", all, keyOf, func() error {
		address, err := a.account.API.Reserve(ctx, region, a.notes(port, false))
		if err != nil {
			return err
		}
		log.FromContext(ctx).Info("Reserved an address", "address", address.Addr)
		reserved = address
		return a.claimOwn(ctx, address)
	})
	return reserved, err
}

// claimOwn claims an address that is marked for the Service, and so was counted against the limit when it was reserved.
func (a addressClient) claimOwn(ctx context.Context, address ngrokapi.Address) error {
	options := a.account.PoolingOptions(ctx)
	options.Counted, options.Record = true, a.account.RecordResource(address.Record)
	return a.account.Claim(ctx, keyOf(address), options)
}

// claimAndMark makes an address that was reserved for something else the Service's.
func (a addressClient) claimAndMark(ctx context.Context, p portAddress, adopted bool, record func(*claim.Spec)) (ngrokapi.Address, error) {
	options := a.account.PoolingOptions(ctx)
	options.Record = record
	if err := a.account.Claim(ctx, keyOf(p.address), options); err != nil {
		return p.address, err
	}
	return ngrokapi.Update(ctx, a.account.API, p.address, a.notes(p.port, adopted))
}

// notes returns the description and the marked metadata of a port's address.
func (a addressClient) notes(port corev1.ServicePort, adopted bool) ngrokapi.Notes {
	mark := a.account.Mark()
	mark.UID, mark.Port, mark.PortName, mark.Adopted = a.service.UID, port.Port, port.Name, adopted
	return ngrokapi.Notes{
		Description: ngrokaccount.Description("Reserved for %s/%s in %s", mark.Namespace, mark.Name, mark.Cluster),
		Metadata:    mark.On(takeover.AddressMetadata(a.service)),
	}
}

// ids returns ngrok's IDs of the routes' addresses, where Warren has marked them: as a list, and by the port that each leads to.
func (a addressClient) ids(routes []route) (ids []string, byPort map[int32]string) {
	byPort = map[int32]string{}
	for _, r := range routes {
		if id := a.account.Claims.Get(ngrokaccount.AddressKey(r.url.Address())).ProviderID; id != "" {
			ids, byPort[r.port] = append(ids, id), id
		}
	}
	return ids, byPort
}

// reportRegion says in a condition which of the routes' addresses are outside the wanted region.
func (a addressClient) reportRegion(ctx context.Context, region v1alpha1.NgrokRegion, routes []route) {
	// Without a listing the condition stays as it is. The call that needed the listing has reported the failure.
	if all, err := a.account.API.Addresses(ctx); err == nil {
		setNotice(a.account.Scope, a.service, conditionRegion, "RegionDiffers", describeMisplaced(region, routes, all))
	}
}

// giveUpAllBut gives up the Service's addresses, except those to keep. own must be the listing that the plan
// was made from: a later one may show an address whose reply was lost, and which a port is waiting for.
func (a addressClient) giveUpAllBut(ctx context.Context, own []ngrokapi.Address, keep []string) error {
	all := sets.New[string]()
	for _, address := range own {
		// An address that an earlier Service of the same name left is given up only if this Service has claimed it.
		if address.Mark().UID == a.service.UID {
			all.Insert(address.Addr)
		}
	}
	for _, spec := range a.account.HeldClaims(v1alpha1.ClaimAddress) {
		all.Insert(spec.Name)
	}
	for _, addr := range sets.List(all.Delete(keep...)) {
		if err := a.account.GiveUp(ctx, ngrokaccount.AddressKey(addr), func() (bool, error) { return a.isServedByOthers(ctx, addr) }); err != nil {
			return err
		}
	}
	return nil
}

// isServedByOthers reports whether an endpoint holds the address's URL. The claim of the
// Service's own endpoint can outlive that endpoint for a while, and then does not count.
func (a addressClient) isServedByOthers(ctx context.Context, addr string) (bool, error) {
	url, err := ngrokaccount.ParseEndpointURL("tcp://" + addr)
	if err != nil {
		return false, err
	}
	spec, err := a.account.Claims.Confirm(ctx, a.account.URLKey(url))
	if err != nil {
		return false, err
	}
	for _, h := range spec.Holders {
		if h.ClusterID != a.account.Holder.ClusterID || h.Namespace != a.service.Namespace || h.Name != endpointName(a.service, url, false) {
			return true, nil
		}
		if _, err := ngrokaccount.ReadHolder(ctx, a.account.Scope.APIReader, h); !apierrors.IsNotFound(err) {
			return true, err // The endpoint was orphaned, and still serves.
		}
	}
	return false, nil
}

// checkNotACopy returns an error if a Service without an address is a copy of a Service that has one, or has
// lost its address to a copy. To reserve another would hide that clients know only the original address.
func (a addressClient) checkNotACopy(ctx context.Context, children []child) error {
	account := a.account
	all, err := account.API.Addresses(ctx)
	if err != nil {
		return err
	}
	if err := ngrokaccount.CheckNotAwaitingRecovery(account, all, keyOf); err != nil {
		return err
	}
	for _, address := range ngrokaccount.Owned(account, all) {
		if err := a.checkMayInherit(address); err != nil && len(account.Claims.Subscribe(account.Scope, keyOf(address)).Holders) == 0 {
			return err
		}
	}
	restored := restoredURLs(a.service, children)
	for _, address := range all {
		key, mark := keyOf(address), address.Mark()
		isCopy := slices.Contains(restored, urlOf(address)) && mark.Hub != "" && !account.Holds(key) && !account.Owns(address.Record)
		lostToCopy := account.Holds(key) && account.LostToOtherHub(key, address.Record)
		if !isCopy && !lostToCopy {
			continue
		}
		account.Claims.Subscribe(account.Scope, key)
		// A spoke can name any address as restored, so it learns the owner only of an address that its grant covers.
		if host, err := a.checkGrantCovers(address); isCopy && err != nil {
			return ngrokaccount.OwnedElsewhere.Stalled(
				"%s belongs to another object; to see which, or to take it over, add %s to the hostnames of this cluster's grant on the hub", address.Addr, host)
		}
		return account.ExplainOwner(address.Addr, mark)
	}
	return nil
}

// takeOverFromOriginal claims the original Service's addresses for the ports that
// have none, if the Service asks to and may. It returns own with those addresses added.
func (a addressClient) takeOverFromOriginal(ctx context.Context, ports []corev1.ServicePort, own []ngrokapi.Address) ([]ngrokapi.Address, error) {
	account := a.account
	all, err := account.API.Addresses(ctx)
	if err != nil {
		return nil, err
	}
	originals := without(all, func(address ngrokapi.Address) bool {
		return !account.MayTakeOver(ctx, keyOf(address), address.Mark()) || address.Mark().Name != a.service.Name || account.Owns(address.Record)
	})
	for _, p := range matchFormerAddresses(ports, own, originals) {
		// The cluster chooses this address, so its grant must cover it, as for an address that was reserved by hand.
		if _, err := a.checkGrantCovers(p.address); err != nil {
			return nil, err
		}
		address, err := a.claimAndMark(ctx, p, p.address.Mark().Adopted, account.RecordResource(account.WithOwnMark(p.address.Record)))
		if err != nil {
			return nil, err
		}
		log.FromContext(ctx).Info("Took an address over", "address", address.Addr)
		own = append(own, address)
	}
	return own, nil
}

func (a addressClient) checkGrantCovers(address ngrokapi.Address) (host string, _ error) {
	url, err := ngrokaccount.ParseEndpointURL(urlOf(address))
	return url.Host, cmp.Or(err, a.account.Access.Allows(a.service.Namespace, url.Host))
}
