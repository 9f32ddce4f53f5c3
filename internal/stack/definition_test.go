package stack

import "testing"

func TestTenantsWithLocalBackendsOfTheirOwnHaveAStateEach(t *testing.T) {
	identify := func(tenant, path string) StateID {
		def := Definition{Dir: "app", Workspace: DefaultWorkspace, Tenant: tenant, BackendConfig: []Setting{{Name: "path", Value: path}}}
		return Identify("forge.test/acme/infra", def, Backend{Type: "local"})
	}
	if identify("acme", "acme.tfstate") == identify("globex", "globex.tfstate") {
		t.Error("two tenants share an identity")
	}
	if identify("acme", "state") != identify("", "state") {
		t.Error("a tenant in the default workspace has left the directory's state")
	}
}
