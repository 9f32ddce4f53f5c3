package rundir

import (
	"errors"
	"os"

	"github.com/sluice/sluice/executor/internal/disk"
)

// resultRoom holds any failure's result, and ampleRoom a plan's too.
const resultRoom, ampleRoom = 64 << 10, 1 << 20

func (d Dir) room() string { return d.file("result.room") }

// HoldRoom sets space aside for the result, so that a run which fills the disk can still say so.
func (d Dir) HoldRoom() error { return disk.Reserve(d.room(), resultRoom) }

// FreeRoom gives that space back. It can be repeated.
func (d Dir) FreeRoom() { _ = os.Remove(d.room()) }

// CheckRoom gives an error if the disk is too full for a large result.
func (d Dir) CheckRoom() error {
	return errors.Join(disk.Reserve(d.room(), ampleRoom), os.RemoveAll(d.room()))
}
