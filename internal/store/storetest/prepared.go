package storetest

import "github.com/sluice/sluice/internal/store"

func preparedNotes(s *subject) {
	fresh := store.Prepared{Run: "r", Commit: "c", Warnings: []string{"w"}, Used: noon}
	s.write(func(tx store.Tx) {
		for _, key := range []string{"a", "b", "c", "d"} {
			tx.PutPrepared(key, store.Prepared{Run: key, Used: noon.Add(-1)})
		}
		tx.PutPrepared("a", fresh)
	})
	for _, want := range []int{2, 1, 0} {
		var pruned int
		var left store.Prepared
		s.write(func(tx store.Tx) {
			tx.Prepared("d")
			pruned, left = tx.PrunePrepared(noon, 2), tx.Prepared("d")
		})
		if pruned != want || want < 2 && left.Run != "" {
			s.Errorf("pruned %d and left %v, want %d", pruned, left, want)
		}
	}
	expect(s, fresh, func(tx store.Tx) store.Prepared { return tx.Prepared("a") })
	expect(s, store.Prepared{}, func(tx store.Tx) store.Prepared { return tx.Prepared("b") })
}
