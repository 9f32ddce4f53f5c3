package comment

import (
	"fmt"
	"slices"
)

// jobs lists each stack's jobs, once for all stacks in which they fare alike.
// Those that will run come first, so that they are the last to be cut.
func (l layout) jobs(rows []Row) Markdown {
	runs := func(job Job) bool { return job.Runs }
	rows = where(rows, func(r Row) bool { return len(r.Jobs) > 0 })
	rows = firstThose(rows, func(r Row) bool { return slices.ContainsFunc(r.Jobs, runs) })
	groups := groupBy(rows, func(r Row) string { return fmt.Sprintf("%#v", r.Jobs) })
	return section("Jobs", bullets(atMostGroups(groups, l.entries, func(group []Row) Markdown {
		return l.place(group) + bullets(atMost(firstThose(group[0].Jobs, runs), l.items, "job", func(job Job) Markdown {
			return l.code(job.Address) + " " + l.prose(job.Note) + "."
		}))
	})))
}

func firstThose[T any](all []T, wanted func(T) bool) []T {
	others := slices.DeleteFunc(slices.Clone(all), wanted)
	return append(slices.DeleteFunc(slices.Clone(all), func(element T) bool { return !wanted(element) }), others...)
}
