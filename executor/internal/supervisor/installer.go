package supervisor

import (
	"github.com/sluice/sluice/executor/internal/install"
)

func (r *run) installer() install.Installer {
	return install.Installer{Cache: r.cache(), Sources: r.Downloads, Printf: r.log.Printf}
}
