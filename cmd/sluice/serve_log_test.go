package main

import (
	"errors"
	"strings"
	"testing"
)

func TestTheServersLogIsMasked(t *testing.T) {
	var log strings.Builder
	o := serveOptions{}
	o.GiteaToken = "own-t0ken"
	o.logger(&log).Error("cannot fetch", "error", errors.New("https://bot:url-t0ken@git.test refused"), "said", "bad own-t0ken")
	if got := log.String(); strings.Contains(got, "t0ken") || !strings.Contains(got, "https://bot:***@git.test refused") {
		t.Errorf("the log is %s", got)
	}
}
