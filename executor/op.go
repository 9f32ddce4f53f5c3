package executor

// writesState is true of the operations that run in a plan's directory, with the apply phase's credentials.
func (op Op) writesState() bool { return op == Apply || op == Recover }

// EditsState is true of the operations that change a state with no plan, in a checkout of their own.
func (op Op) EditsState() bool { return op == Import || op == StateRm }

// ChangesState is true of the operations that may hold the only copy of a state.
func (op Op) ChangesState() bool { return op.writesState() || op.EditsState() }

// RunsOnce is true of the operations that are never made again.
func (op Op) RunsOnce() bool { return op == Apply || op.EditsState() }
