package doctor

import "strings"

func (e exam) checkContainment() {
	switch gaps, err := e.Containment(); {
	case err != nil:
		e.warn("run the server on Linux 5.19 or later with --contain=auto, or serve only writers whom you trust with its secrets; see docs/security.md",
			"a pull request's code can read the server's secrets and its data directory, since %v", err)
	case len(gaps) > 0:
		e.warn("use a newer kernel; see docs/security.md", "runs are contained, but can still %s", strings.Join(gaps, ", and "))
	default:
		e.ok("Landlock keeps runs from the server's files")
	}
}
