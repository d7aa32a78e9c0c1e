package storedir

import (
	"log/slog"
	"path/filepath"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/internal/engine/backupstatus"
	"github.com/braidlog/braid/internal/engine/clock"
	"github.com/braidlog/braid/internal/view/viewset"
)

// protect gives the store's files the access that its directory calls for now. That may have changed since they were
// made, and the first release made them readable by all. Whatever else the directory holds, such as a node's private
// key, must not become readable by the group, so it is left alone. One warning covers all that stays open to others.
func (d Dir) protect(logger *slog.Logger) error {
	names := []string{
		filepath.Base(d.Log()), filepath.Base(d.Raft()), asideName, filepath.Base(checkpoint.Path(d.Path)), lockName, reserveName,
		clock.FileName, ConsumeLockName, backupstatus.FileName,
	}
	names = append(names, viewset.Names...)
	diverged, err := d.Diverged()
	if err != nil {
		return err
	}
	for _, path := range diverged {
		names = append(names, filepath.Base(path))
	}
	exposed, err := d.FS.Protect(d.Path, names)
	if len(exposed) > 0 {
		logger.Warn("other users have access to the store that it cannot take away; check the owners and the modes",
			"first", exposed[0], "paths", len(exposed))
	}
	return err
}
