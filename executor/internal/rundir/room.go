package rundir

import (
	"os"

	"github.com/sluice/sluice/executor/internal/disk"
)

// resultRoom holds the result of any failure.
const resultRoom = 64 << 10

func (d Dir) room() string { return d.file("result.room") }

// HoldRoom sets space aside for the result, so that a run which fills the disk can still say so.
func (d Dir) HoldRoom() error { return disk.Reserve(d.room(), resultRoom) }

// FreeRoom gives that space back. It can be repeated.
func (d Dir) FreeRoom() { _ = os.Remove(d.room()) }
