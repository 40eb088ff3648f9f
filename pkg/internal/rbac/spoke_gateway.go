package rbac

func gatewayGrants() []Grant {
	return []Grant{}
}
