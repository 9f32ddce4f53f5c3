package postgres

import (
	"time"

	"github.com/sluice/sluice/internal/store"
)

func (t *tx) Session(id string) (store.Session, bool) {
	return get[store.Session](t, sessions, key(id))
}

func (t *tx) PutSession(id string, session store.Session) {
	t.put(sessions, key(id), encode(t, session), key(timeKey(session.Expires)))
}

func (t *tx) DeleteSession(id string) { t.remove(sessions, key(id)) }

func (t *tx) PruneSessions(before time.Time) {
	delete(t.caches, sessions)
	t.queue("DELETE FROM sessions WHERE expires < $1", key(timeKey(before)))
}
