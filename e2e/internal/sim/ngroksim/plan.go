package ngroksim

// Plan is what an account may have.
type Plan struct {
	Name string
	// The quotas. Endpoints counts cloud endpoints and each agent's binds.
	Addresses, Domains, Endpoints, Agents, IPPolicies, IPRules, Credentials int
	// PoolSize is how many endpoints may share a URL. Zero means no pooling.
	PoolSize int

	CustomDomains, TLSEndpoints, ACLs bool
}

// plenty stands for a quota that ngrok does not publish.
const plenty = 10000

// Free has no addresses, three endpoints and three agents.
func Free() Plan {
	return Plan{Name: "Free", Domains: 1, Endpoints: 3, Agents: 3, IPPolicies: plenty, IPRules: plenty, Credentials: plenty}
}

// Hobbyist adds one address.
func Hobbyist() Plan {
	plan := Free()
	plan.Name, plan.Addresses, plan.Domains = "Hobbyist", 1, plenty
	return plan
}

// PayAsYouGo has every feature, and 100 addresses.
func PayAsYouGo() Plan {
	return Plan{
		Name: "Pay-as-you-go", Addresses: 100, Domains: plenty, Endpoints: plenty, Agents: plenty,
		IPPolicies: plenty, IPRules: plenty, Credentials: plenty, PoolSize: plenty,
		CustomDomains: true, TLSEndpoints: true, ACLs: true,
	}
}
