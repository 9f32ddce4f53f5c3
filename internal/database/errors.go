package database

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// ErrUnreachable marks an error of Open that waiting may cure.
var ErrUnreachable = errors.New("the database cannot be reached")

// Transient reports whether the same work may succeed later. It does not tell
// whether a commit that failed so has taken effect.
func Transient(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch refusal.Code {
		case "40001", "40P01", // serialization failure, deadlock
			"25006",          // read-only, as a former primary is
			"25P03", "25P04", // the transaction timed out
			"53300",          // too many connections
			"55P03", "57014", // a lock or a statement timed out
			"57P01", "57P02", "57P03", "57P05": // shutting down, crashed, starting up, idle for too long
			return true
		}
		// The class of connection failures, but for a breach of the protocol.
		return strings.HasPrefix(refusal.Code, "08") && refusal.Code != "08P01"
	}
	if err == nil || errors.Is(err, context.Canceled) {
		return false
	}
	for _, kind := range []error{
		ErrUnreachable, context.DeadlineExceeded, io.EOF, io.ErrUnexpectedEOF, net.ErrClosed,
		pgconn.ErrConnClosed, pgconn.ErrReadOnlyConnection, pgconn.ErrStandbyConnection,
	} {
		if errors.Is(err, kind) {
			return true
		}
	}
	return errors.As(err, new(*net.OpError)) || errors.As(err, new(*net.DNSError)) || pgconn.Timeout(err)
}
