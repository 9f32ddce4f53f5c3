package main

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
)

// size is a number of bytes, written as in 500MB or 2GiB.
type size int64

func (s *size) UnmarshalText(text []byte) error {
	bytes, err := humanize.ParseBytes(string(text))
	if err != nil || bytes > math.MaxInt64 {
		return fmt.Errorf("%q is no size such as 500MB or 2GiB", text)
	}
	*s = size(bytes)
	return nil
}

// MarshalText never rounds, since a flag's value is read back from its text.
func (s size) MarshalText() ([]byte, error) {
	if s > 0 && s%1e9 == 0 {
		return fmt.Appendf(nil, "%dGB", s/1e9), nil
	}
	return fmt.Append(nil, int64(s)), nil
}
