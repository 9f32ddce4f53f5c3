package impact

import (
	"context"

	"github.com/sluice/sluice/internal/repo/atlantis"
	"github.com/sluice/sluice/internal/repo/config"
)

// readAtlantis gives a commit with no config of Sluice's the one that it has for Atlantis, if any.
func (r reader) readAtlantis(ctx context.Context, rev *revision) error {
	file, ok := rev.tree.File(atlantis.Filename)
	if _, misnamed := rev.tree.File(atlantis.WrongFilename); misnamed {
		rev.broken = atlantis.ErrWrongFilename
		return nil
	}
	if !ok {
		return nil
	}
	if rev.broken = checkReadable(rev.tree, atlantis.Filename); rev.broken != nil {
		return nil //nolint:nilerr // A broken config is part of the revision, and no failure to read it.
	}
	blobs, err := r.repo.Blobs(ctx, file.ID)
	if err != nil {
		return err
	}
	var parsed *atlantis.File
	var translated *config.Config
	if parsed, rev.broken = atlantis.Parse(blobs[0]); rev.broken == nil {
		translated, rev.broken = parsed.Config(rev.tree.Paths())
	}
	if rev.broken == nil {
		rev.config, rev.configID, rev.translated = translated, file.ID, parsed
	}
	return nil
}

// configFor gives the config as it reads with another commit's files, on which a translation depends.
func (rev *revision) configFor(files *revision) *config.Config {
	if rev.translated != nil && files != rev {
		if translated, err := rev.translated.Config(files.tree.Paths()); err == nil {
			return translated
		}
	}
	return rev.config
}
