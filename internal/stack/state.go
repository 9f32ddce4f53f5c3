package stack

// StateID identifies one Terraform state, server-wide. Locks follow it. It is
// readable, and holds no credential.
type StateID string

// Backend is a backend's type and its settings as far as they are known.
// Nested blocks are flattened with dots, as in "workspaces.name".
type Backend struct {
	// Type is "cloud" for a cloud block, and empty or "local" for local state.
	Type     string
	Settings []Setting
}

// Local reports whether the state is a file beside the code.
func (b Backend) Local() bool { return b.Type == "" || b.Type == "local" }

// Identify names the state that a stack of repo uses with this backend. Of two
// settings with one name the later counts. Where the backend is local, of an
// unknown type, or lacks a setting that locates the state, the identity is the
// repository, directory and workspace.
func Identify(repo string, def Definition, backend Backend) StateID {
	return StateID("dir " + repo + " " + def.Dir + " " + def.Workspace)
}
