package stack

// Code is one piece of what a plan would run that its stack's own files do not
// hold: a fetched module, a Terragrunt source, a submodule or a provider's package.
type Code struct {
	// Name is unique in a plan, holds no credential, and reads as a noun: "module.vpc", "provider hashicorp/aws".
	Name string `json:"name"`
	// Digest is the same exactly when the code is, on whichever machine it was fetched.
	Digest string `json:"digest"`
}
