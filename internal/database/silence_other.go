//go:build !linux

package database

import "syscall"

// limitSilence has only keepalives to rely on here.
func limitSilence(string, string, syscall.RawConn) error { return nil }
