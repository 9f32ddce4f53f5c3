package server

import (
	"github.com/sluice/sluice/server/internal/console"
	"github.com/sluice/sluice/server/internal/decide"
	"github.com/sluice/sluice/vcs"
)

func (s *Server) console() *console.Console {
	return &console.Console{
		Store: s.store, Executor: s.host, Waits: s.host.waits, Masker: s.maskerFor,
		Wake:    func(id vcs.PullID) { s.pulls.kick(id) },
		WakeRun: func(id string) { s.runs.kick(id) },
		Style: func(host string) decide.Style {
			if known := s.forges[host]; known != nil {
				return known.style
			}
			return s.config.style("#")
		},
	}
}
