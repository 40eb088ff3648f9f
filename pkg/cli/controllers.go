package cli

import (
	"context"
	"errors"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/crds"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/features"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/finalizers"
	"github.com/warren-operator/warren/pkg/internal/hub/provider"
	"github.com/warren-operator/warren/pkg/internal/hub/provideraccount"
	"github.com/warren-operator/warren/pkg/internal/hub/revocation"
	"github.com/warren-operator/warren/pkg/internal/hub/rollout"
	"github.com/warren-operator/warren/pkg/internal/hublease"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/reconcile/export"
)

// addControllers builds what the features share, and adds the hub's own controllers and each feature's to a replica.
func (c *hubConfig) addControllers(ctx context.Context, replica *fleet.Fleet, identity hublease.Identity) error {
	local := replica.Manager().GetLocalManager()
	claims := claim.New(replica.HubClient(), c.options.Namespace)
	if err := local.Add(manager.RunnableFunc(func(ctx context.Context) error {
		return claims.Run(ctx, local.GetCache(), local.GetClient(), clock.RealClock{})
	})); err != nil {
		return err
	}
	evaluator, err := export.NewEvaluator()
	if err != nil {
		return err
	}
	readsFleetGateways, err := c.prepareOptionalKind(ctx, local, crds.FleetGateways, &v1alpha1.FleetGatewayList{}, "Serving no Ingress")
	if err != nil {
		return err
	}
	readsPolicies, err := c.prepareOptionalKind(ctx, local, crds.AccessPolicies, &v1alpha1.AccessPolicyList{}, "Reading no AccessPolicy")
	if err != nil {
		return err
	}
	c.shared.API.Replicas, c.shared.API.UseBudget = replica.Replicas, replica.UseBudget
	hub := feature.Hub{
		Settings: c.shared, Identity: identity, Replica: replica, Claims: claims,
		Env: reconcile.Env{
			Clusters: replica.Manager(), Clock: clock.RealClock{}, SyncPeriod: c.syncPeriod,
			Policy: c.reconcilePolicy, References: reconcile.NewReferences(), Evaluator: evaluator, Started: claims.Started(),
		},
		Accounts: account.Accounts{
			Hub: local.GetClient(), HubAPI: local.GetAPIReader(), Namespace: c.options.Namespace, ReadsFleetGateways: readsFleetGateways,
			Providers: features.All.Providers(), Grace: c.shared.GrantGracePeriod,
		},
		Policies: accesspolicy.Policies{
			Hub: local.GetClient(), HubAPI: local.GetAPIReader(), Namespace: c.options.Namespace, Readable: readsPolicies, Owning: replica.Owning,
		},
		Rollouts: rollout.New(local.GetClient(), replica.HubClient(), c.options.Namespace),
	}
	if c.relay.listener != nil {
		if err := c.relay.listener.AddTo(ctx, replica, hub.Rollouts); err != nil {
			return err
		}
	}
	providers := provider.ByName{}
	onHub := hub.Rollouts.HubControllers(local.GetClient(), hub.Env.Clock)
	for _, f := range features.All {
		hub.APIURL = *c.apiURLs[f.Name]
		built := c.builders[f.Name].Build(hub)
		spoke := built.Spoke
		if len(spoke.Controllers) == 0 {
			continue // The feature cannot run on this hub.
		}
		spoke.Name, spoke.CRDs, spoke.RemoveFinalizers = f.Name, f.CRDs(), finalizers.OfFeature(f.Name, f.Finalizers)
		if f.StagedRollouts {
			spoke.Controllers = append(spoke.Controllers, hub.Rollouts.Watcher(hub.Env, f.Name))
		}
		if err := replica.AddFeature(spoke); err != nil {
			return err
		}
		onHub = append(onHub, built.Hub...)
		if built.Provider != nil {
			providers[built.Provider.Info().Name] = built.Provider
		}
	}
	onHub = append(onHub,
		provideraccount.Controller(hub.Env, hub.Accounts, claims, providers),
		revocation.Reconciler{Env: hub.Env, Accounts: hub.Accounts, Policies: hub.Policies, Providers: providers, Owning: replica.Owning, LabelsOf: replica.LabelsOf}.Controller(),
	)
	onHub = append(onHub, hub.Policies.Controllers(hub.Env, claims)...)
	for _, controller := range onHub {
		err = errors.Join(err, replica.AddHubController(controller))
	}
	return err
}
