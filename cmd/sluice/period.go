package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// period is a length of time that can be written in days, as in 30d.
type period time.Duration

func (p *period) UnmarshalText(text []byte) error {
	length, err := time.ParseDuration(string(text))
	if number, inDays := strings.CutSuffix(string(text), "d"); inDays {
		var days uint64
		// Sixteen bits of days do not overflow a Duration.
		days, err = strconv.ParseUint(number, 10, 16)
		length = time.Duration(days) * day
	}
	if err != nil || length < 0 {
		return fmt.Errorf("%q is no length of time such as 30d or 12h", text)
	}
	*p = period(length)
	return nil
}

func (p period) MarshalText() ([]byte, error) {
	if length := time.Duration(p); length%day != 0 {
		return []byte(length.String()), nil
	}
	return fmt.Appendf(nil, "%dd", time.Duration(p)/day), nil
}
