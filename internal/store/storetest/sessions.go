package storetest

import "github.com/sluice/sluice/internal/store"

func sessions(s *subject) {
	live := func(tx store.Tx) map[string]store.Session {
		found := map[string]store.Session{}
		for _, id := range []string{"live", "ended", "expired", "unknown", ""} {
			if session, ok := tx.Session(id); ok {
				found[id] = session
			}
		}
		return found
	}
	s.write(func(tx store.Tx) {
		tx.PutSession("live", store.Session{Expires: noon})
		tx.PutSession("ended", store.Session{Expires: noon})
		tx.PutSession("expired", store.Session{Expires: noon.Add(-1)})
	})
	var within map[string]store.Session
	s.write(func(tx store.Tx) {
		live(tx)
		tx.DeleteSession("ended")
		tx.DeleteSession("unknown")
		tx.PruneSessions(noon)
		within = live(tx)
	})
	want := map[string]store.Session{"live": {Expires: noon}}
	expect(s, want, func(store.Tx) map[string]store.Session { return within })
	expect(s, want, live)
}
