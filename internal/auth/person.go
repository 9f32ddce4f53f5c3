package auth

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
)

// person is what a provider says about somebody.
type person struct {
	Subject  string `json:"sub"`
	Username string `json:"preferred_username"`
	Email    string `json:"email"`
	// Verified is true or, from some providers, "true".
	Verified json.RawMessage `json:"email_verified"`
	// HostedDomain is the domain of the organization that manages a Google account.
	HostedDomain string `json:"hd"`
	// outside is set if the account is not managed by those who own its address, and so may outlast the mailbox.
	outside bool
	// groups is nil if the claim was left out.
	groups []string
}

// claims is an ID token, or an answer of the UserInfo endpoint.
type claims interface{ Claims(into any) error }

func readPerson(source claims, groupsClaim string) (person, error) {
	var p person
	var all map[string]json.RawMessage
	if err := cmp.Or(source.Claims(&p), source.Claims(&all)); err != nil {
		return p, fmt.Errorf("reading the claims: %w", err)
	}
	if raw, present := all[groupsClaim]; present && json.Unmarshal(raw, &p.groups) != nil {
		p.groups = make([]string, 1)
		if json.Unmarshal(raw, &p.groups[0]) != nil {
			return p, fmt.Errorf("the claim %q is not a list of names; check --oidc-groups-claim", groupsClaim)
		}
	}
	return p, nil
}

func (p person) domain() string {
	_, domain, _ := strings.Cut(lowerASCII(p.Email), "@")
	return domain
}

// verified reports whether the address counts.
func (p person) verified() bool {
	return p.Email != "" && !p.outside && (string(p.Verified) == `true` || string(p.Verified) == `"true"`)
}

// name goes in the audit trail. People can often choose their user name and an
// unverified address, so those come with the id, which they cannot.
func (p person) name() string {
	if p.verified() {
		return p.Email
	}
	return fmt.Sprintf("%s (id %s)", cmp.Or(p.Username, p.Email, "somebody"), p.Subject)
}
