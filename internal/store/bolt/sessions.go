package bolt

import (
	"time"

	"github.com/sluice/sluice/internal/store"
)

func (t *tx) Session(id string) (session store.Session, found bool) {
	found = get(t, sessions, id, &session)
	return session, found
}

func (t *tx) PutSession(id string, session store.Session) { put(t, sessions, id, session) }

func (t *tx) DeleteSession(id string) { t.remove(sessions, id) }

func (t *tx) PruneSessions(before time.Time) {
	t.deleteSessions(func(session store.Session) bool { return session.Expires.Before(before) })
}

func (t *tx) deleteSessions(match func(store.Session) bool) {
	var ids []string
	for id, session := range scan[store.Session](t, sessions, "") {
		if match(session) {
			ids = append(ids, string(id))
		}
	}
	for _, id := range ids {
		t.DeleteSession(id)
	}
}
