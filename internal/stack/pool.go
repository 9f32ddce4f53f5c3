package stack

import (
	"fmt"
	"regexp"
)

// DefaultPool is the pool of workers that runs whatever names no other.
const DefaultPool = "default"

const maxPoolLength = 40

var poolName = regexp.MustCompile(`^[a-z0-9]+([-_][a-z0-9]+)*$`)

// CheckPool says why name cannot be that of a pool of workers.
func CheckPool(name string) error {
	if len(name) > maxPoolLength || !poolName.MatchString(name) {
		return fmt.Errorf("%q cannot name a pool; use at most %d lower-case letters and digits, with single dashes or underscores between them", name, maxPoolLength)
	}
	return nil
}
