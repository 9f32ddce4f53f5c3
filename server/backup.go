package server

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/backup"
	"github.com/sluice/sluice/internal/datadir"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/runs"
)

// Without its directory, an apply on record would pass for one that never began.
var cutOffByBackup = runspec.Result{
	Outcome: runspec.Interrupted,
	Error:   "Sluice was restored from a backup that was taken during this apply, so it is not known how the apply ended",
}

var editCutOffByBackup = runspec.Result{
	Outcome: runspec.Failed,
	Error:   "Sluice was restored from a backup that was taken during this change, so only the next plan tells whether it was made",
}

// sendBackup copies the database before the states, so that no state is older
// than what the database says of it.
func (s *Server) sendBackup(c echo.Context) error {
	copier, ok := s.config.Store.(store.Copier)
	local, isAlone := s.host.(*runs.Alone)
	if !ok || !isAlone {
		return echo.NewHTTPError(http.StatusNotImplemented, "With PostgreSQL, back up with pg_dump; see docs/scaling.md")
	}
	ctx, user, taken := c.Request().Context(), auth.UserOf(c).Name, time.Now().UTC()
	err := s.env.Store.Update(ctx, func(tx store.Tx) {
		tx.AddAudit(store.AuditEntry{At: taken, User: user, Via: store.ViaAdmin, Action: "backup", Outcome: "Asked for a copy of the database and the kept states."})
	})
	if err != nil {
		return err
	}
	database, notes, err := s.copyDatabase(ctx, copier, taken)
	if err != nil {
		s.env.Log.Error("a backup failed", "error", s.env.Describe(err))
		return echo.NewHTTPError(http.StatusServiceUnavailable, "The database cannot be copied; check the room in the data directory: "+s.env.Describe(err))
	}
	defer database.Close()
	header := c.Response().Header()
	header.Set(echo.HeaderContentType, "application/gzip")
	header.Set(echo.HeaderContentDisposition, `attachment; filename="sluice-`+taken.Format("20060102-150405")+`.tar.gz"`)
	if err := writeBackup(ctx, local, backup.NewWriter(c.Response(), taken), database, notes); err != nil {
		s.env.Log.Error("a backup failed", "error", s.env.Describe(err))
		// Only a broken connection tells every client that the rest is missing.
		panic(http.ErrAbortHandler)
	}
	s.env.Log.Info("backup sent", "user", user)
	return nil
}

// copyDatabase returns a file that has no name, so that no transaction waits for the client.
func (s *Server) copyDatabase(ctx context.Context, copier store.Copier, taken time.Time) (file *os.File, notes []string, err error) {
	s.copying.Lock()
	defer s.copying.Unlock()
	// With one name, the next backup replaces what a crash has left.
	path := filepath.Join(s.config.DataDir, datadir.Database+".copy")
	defer os.Remove(path)
	if err := copier.Backup(ctx, path, func(tx store.Tx) { notes = s.prepareRestore(tx, taken) }); err != nil {
		return nil, nil, err
	}
	file, err = os.Open(path)
	return file, notes, err
}

// prepareRestore changes the copy so that a server can start from it at any
// later time, when applies that it knows nothing of may have happened.
func (s *Server) prepareRestore(tx store.Tx, taken time.Time) (notes []string) {
	if !tx.Freeze().Holds() {
		tx.PutFreeze(store.Freeze{By: "Sluice", Reason: "restored from a backup of " + taken.Format("2006-01-02 15:04 MST"), Since: taken})
	}
	// This server sends them.
	for _, notice := range tx.Notices() {
		tx.DeleteNotice(notice.Seq)
	}
	for _, id := range tx.ActiveRuns() {
		run, _ := tx.Run(id)
		if run.Spec.Op.EditsState() && run.Result == nil {
			run.Result, run.Ended = new(editCutOffByBackup), taken
			tx.PutRun(run)
			tx.Enqueue(run.Pull, store.Event{Kind: store.RunEnded, At: taken, Run: id})
		}
		if run.Spec.Op != runspec.Apply || run.Started.IsZero() || run.Result != nil {
			continue
		}
		run.Result, run.Ended = new(cutOffByBackup), taken
		tx.PutRun(run)
		tx.Enqueue(run.Pull, store.Event{Kind: store.RunEnded, At: taken, Run: id})
		s.notifier.AnnounceApply(tx, run)
		notes = append(notes, fmt.Sprintf("%s was applying %q, which counts as interrupted after a restore", run.Pull, run.Spec.Stack.Name))
	}
	return notes
}

func writeBackup(ctx context.Context, local *runs.Alone, archive *backup.Writer, database *os.File, notes []string) error {
	info, err := database.Stat()
	if err != nil {
		return err
	}
	if err := archive.Stream(datadir.Database, info.Size(), database); err != nil {
		return err
	}
	more, err := local.CopyKept(ctx, archive.Add)
	if err != nil {
		return err
	}
	return archive.Finish(append(notes, more...))
}
