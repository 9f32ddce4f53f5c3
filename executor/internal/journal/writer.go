package journal

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/user"
	"slices"
	"strings"
	"sync"
	"time"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/relay"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/stack"
)

// SignInterval is how often a living supervisor renews Account.LastSign.
const SignInterval = time.Second

var errClosed = errors.New("the apply has ended")

// Setup is what a journal starts from.
type Setup struct {
	// Header gets its Version, Began and Who from Create.
	Header Header
	Plan   *Plan
	// Relayed are the source addresses of the providers whose calls the writer is shown.
	Relayed []string
	// Masker learns the sensitive values that pass, and masks what is shown of them.
	Masker *secret.Masker
	// Key, if set, seals the journal. The header must have its SealedKey.
	Key Key
	// Share, if set, returns once all that is written is also safe off this machine.
	Share func() error
}

// Writer keeps the journal of a running apply. It is a relay.Observer, and safe for concurrent use.
type Writer struct {
	file    *file
	masker  *secret.Masker
	relayed []string
	key     Key
	share   func() error
	catalog catalog
	// patience is how long an answer may keep those like it from the engine.
	patience time.Duration
	// unsynced wakes keepUp, and stop ends it.
	unsynced chan struct{}
	stop     func()

	mu     sync.Mutex
	ledger *ledger
	// open are the calls that have neither an answer on disk nor been lost.
	open map[*relay.Change]*call
	// turns has the time until which each loose call that was handed over is waited for.
	turns map[*call]time.Time
	// changed is closed and replaced with every record.
	changed chan struct{}
	err     error
}

// Create returns once the header and the plan's steps are on disk. The writer must be closed.
func Create(path string, setup Setup) (*Writer, error) {
	first := opening{Header: setup.Header}
	first.Version, first.Began, first.Who = version, time.Now(), LockHolder()
	w := &Writer{
		masker: setup.Masker, relayed: setup.Relayed, key: setup.Key, share: setup.Share, patience: turnPatience, unsynced: make(chan struct{}, 1),
		open: map[*relay.Change]*call{}, turns: map[*call]time.Time{}, changed: make(chan struct{}),
	}
	first.Steps, w.catalog = stepsOf(setup)
	first.Edits = editsOf(setup)
	// A release that knows no seal must find no state that it can read, and so repair nothing.
	if w.key != nil && len(first.Base) == 0 {
		first.Base = []byte(" ")
	}
	if err := w.key.seal(first.secrets()...); err != nil {
		return nil, err
	}
	line, err := frame(first)
	if err != nil {
		return nil, err
	}
	if w.file, err = createFile(path, line); err != nil {
		return nil, err
	}
	if err := w.secure(); err != nil {
		return nil, errors.Join(err, w.file.handle.Close(), os.Remove(path))
	}
	first.Base, first.Refreshed = nil, nil
	w.ledger = newLedger(first)

	ctx, cancel := context.WithCancel(context.Background())
	var keeping sync.WaitGroup
	keeping.Go(func() { w.keepUp(ctx) })
	w.stop = func() { cancel(); keeping.Wait() }
	return w, nil
}

// Relayed returns the setup's.
func (w *Writer) Relayed() []string { return w.relayed }

// LockHolder is what an engine of this process's user calls itself in a lock. Like the engines, it leaves out what it cannot find.
func LockHolder() string {
	var name string
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname()
	return name + "@" + host
}

// keepUp gives signs of life, and syncs the events, for which nothing can wait.
func (w *Writer) keepUp(ctx context.Context) {
	signs := time.NewTicker(SignInterval)
	defer signs.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-signs.C:
			w.add(record{})
		case <-w.unsynced:
		}
		_ = w.sync() // The next change is refused.
	}
}

func (w *Writer) add(r record) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.addLocked(r)
}

// addLocked writes only answers after a failure: ties must not be drawn from a story with gaps.
func (w *Writer) addLocked(r record) {
	r.At = time.Now()
	if w.err == nil || r.Answer != nil {
		line, err := frame(r)
		if err == nil {
			err = w.file.append(line)
		}
		w.err = cmp.Or(w.err, err)
	}
	if r.Call == nil || w.err == nil {
		w.ledger.enter(r)
	}
	w.announce()
}

func (w *Writer) announce() {
	close(w.changed)
	w.changed = make(chan struct{})
}

func (w *Writer) sync() error {
	err := w.file.sync()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.err = cmp.Or(w.err, err)
	return err
}

// secure is sync for what must outlive the machine before the apply goes on.
func (w *Writer) secure() error {
	if err := w.sync(); err != nil || w.share == nil {
		return err
	}
	// What could not be shared leaves no gap in the file, which goes on telling of the calls under way.
	return w.share()
}

// awaitChange lets go of the mutex until the next record, or the end of ctx.
func (w *Writer) awaitChange(ctx context.Context) {
	changed := w.changed
	w.mu.Unlock()
	defer w.mu.Lock()
	select {
	case <-changed:
	case <-ctx.Done():
	}
}

var journalled = []engine.EventKind{engine.ApplyStart, engine.ApplyComplete, engine.ApplyErrored, engine.ProvisionStart, engine.ProvisionErrored}

// Note takes the apply's next event.
func (w *Writer) Note(event engine.Event) {
	if !slices.Contains(journalled, event.Kind) {
		return
	}
	e := &eventRecord{Kind: event.Kind, Address: event.Address, Action: event.Action}
	if event.IDKey == "id" && !strings.HasPrefix(event.IDValue, "(sensitive") {
		e.ID = event.IDValue
	}
	if change := w.catalog.creates[e.Address]; change != nil && e.Action == tfjson.ActionCreate {
		e.Made = describe(map[string]any{"id": e.ID}, []*tfjson.Change{change}, w.masker.Mask)
	}
	w.add(record{Event: e})
	select {
	case w.unsynced <- struct{}{}:
	default:
	}
}

// Exited follows the engine's last event. Until ctx ends, it waits for the
// calls that the engine has left under way, after telling waiting their number.
func (w *Writer) Exited(ctx context.Context, waiting func(calls int)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.addLocked(record{Exited: true})
	if len(w.open) > 0 && ctx.Err() == nil {
		waiting(len(w.open))
	}
	for len(w.open) > 0 && ctx.Err() == nil {
		w.awaitChange(ctx)
	}
}

// Close gives the creates that got no answer, and the first error that the journal met.
func (w *Writer) Close() (unanswered []stack.Orphan, err error) {
	w.stop()
	w.add(record{})
	_ = w.sync() // It is kept in w.err.
	w.mu.Lock()
	defer w.mu.Unlock()
	err, w.err = cmp.Or(w.err, w.file.handle.Close()), errClosed
	return w.ledger.unanswered(), err
}
