package impact

// assignWaves moves each stack to the latest wave that its group has upstream of
// it, however far, since otherwise the two would wait for each other. Removed
// stacks take no part: their order is the reverse, and each is applied by name.
func (l *linker) assignWaves(all graph) {
	components, componentOf := all.components()
	latest := make([]map[string]int, len(components))
	for c, members := range components {
		raise := func(group string, wave int) {
			if wave <= latest[c][group] {
				return
			}
			if latest[c] == nil {
				latest[c] = map[string]int{}
			}
			latest[c][group] = wave
		}
		for _, i := range members {
			if l.stacks[i].Removed {
				continue
			}
			raise(l.subjects[i].Rollout.Group, l.subjects[i].Rollout.Wave)
			for _, j := range all[i] {
				for group, wave := range latest[componentOf[j]] {
					raise(group, wave)
				}
			}
		}
		for _, i := range members {
			if s := &l.stacks[i]; !s.Removed {
				s.Rollout = l.subjects[i].Rollout
				s.Rollout.Wave = latest[c][s.Rollout.Group]
			}
		}
	}
}
