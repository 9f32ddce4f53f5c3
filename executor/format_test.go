package executor_test

import (
	"fmt"
	"hash/crc32"
	"os"
	"testing"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/testing/testtools"
)

func TestANewerJournalIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	g, server := newGate(t), newLockingServer(t)
	f := newFixture(t, files{"app/main.tf": server.httpBackend() + twoPets(g.script())}, withSupervisorPID)
	apply := f.planned()
	f.crash(apply, g)

	const opening = `{"version":2}`
	path := f.data("runs", apply.ID, "journal")
	own := read(t, path)
	must(t, os.WriteFile(path, fmt.Appendf(nil, "%08x %s\n", crc32.ChecksumIEEE([]byte(opening)), opening), 0o600))
	held, untouched := server.lock(), testtools.Watch(t, f.data("runs", apply.ID))
	for _, recovery := range []runspec.Spec{f.recoveryOf(apply), f.recoveryOf(apply, asIs)} {
		f.expect(recovery, runspec.Failed, "the journal has format 2", "upgrade Sluice, and recover again")
	}
	untouched()
	equal(t, "the lock", server.lock(), held)
	equal(t, "the state", server.state("/app"), "")

	must(t, os.WriteFile(path, []byte(own), 0o600))
	contains(t, f.recovered(apply), "random_pet.first")
}

func TestANewerRunOrResultIsRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"app/main.tf": oneResource})
	f.expect(f.spec(func(s *runspec.Spec) { s.Version++ }), runspec.Failed, "the run has format 2")

	ended := f.spec()
	must(t, os.MkdirAll(f.data("runs", ended.ID), 0o700))
	const later = `{"version":2,"result":"of another form"}`
	path := f.data("runs", ended.ID, "result.json")
	must(t, os.WriteFile(path, []byte(later), 0o600))
	result, _, err := f.Resume(t.Context(), ended)
	must(t, err)
	contains(t, result.Error, "format 2, from a newer Sluice")
	equal(t, "the stored result", read(t, path), later)
}
