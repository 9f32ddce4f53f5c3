package sandbox

import (
	"errors"
)

var errNoLandlock = errors.New("only Linux has Landlock")

// Check returns why nothing can be contained.
func Check() (gaps []string, err error) { return nil, errNoLandlock }

func restrictThread([]grant) error { return errNoLandlock }
func forbidTracing() error         { return errNoLandlock }
func dropCapabilities() error      { return errNoLandlock }
