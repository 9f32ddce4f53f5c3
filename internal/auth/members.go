package auth

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// members are the people who have one role. Each kind of entry has its own
// list, so that a group named like an address does not pass for it.
type members struct{ groups, addresses, domains []string }

var addressEntry = regexp.MustCompile(`^(\*|[^@*\s]+)@([^@*\s]+)$`)

func parseMembers(flag string, entries []string) (members, error) {
	var m members
	for _, entry := range entries {
		group, marked := strings.CutPrefix(entry, "group:")
		address := addressEntry.FindStringSubmatch(lowerASCII(entry))
		switch {
		case group != "" && (marked || !strings.ContainsAny(entry, "@*")):
			m.groups = append(m.groups, group)
		case address == nil:
			return m, fmt.Errorf("%s: %q is not a group, an e-mail address or *@domain", flag, entry)
		case address[1] == "*":
			m.domains = append(m.domains, address[2])
		default:
			m.addresses = append(m.addresses, address[0])
		}
	}
	return m, nil
}

func (m members) include(p person) bool {
	return p.verified() && (slices.Contains(m.addresses, lowerASCII(p.Email)) || slices.Contains(m.domains, p.domain())) ||
		slices.ContainsFunc(p.groups, func(group string) bool { return slices.Contains(m.groups, group) })
}

// name reports whether an entry is at the domain.
func (m members) name(domain string) bool {
	return slices.Contains(m.domains, domain) || slices.ContainsFunc(m.addresses, func(address string) bool { return strings.HasSuffix(address, "@"+domain) })
}

// lowerASCII is not strings.ToLower, which makes a "k" of the Kelvin sign.
func lowerASCII(text string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, text)
}
