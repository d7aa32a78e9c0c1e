// Package backup copies a store, while its writer goes on, into a directory that is itself a store. It serves both
// backups and restores.
//
// The copy is made from a snapshot, so it is of one moment. Its log is built in a staging directory, with links to
// the segments that an earlier backup already has. Every checksum is read back before that directory replaces the
// earlier log. The views are copied afterwards, and are rebuilt from the log if that fails.
//
// After a crash, the destination holds the earlier backup or the new one. A backup never replaces one that holds a
// write which its source has not had, and a restore never overwrites a store.
package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/view/timeline"
)

// manifestName is the file, among a backup's segments, that says that they are one. It is swapped in with
// them.
const manifestName = "backup-note"

// A manifest says how far a backup goes. It names the backup's last record and that record's timeline, so that the next
// backup can check that the source still has the same history.
type manifest struct {
	end        commitlog.Position
	last       commitlog.Location // zero if there is no record
	at         commitlog.Stamp
	lastRepair commitlog.Position // see Log.LastRepair

	timeline   timeline.Number
	timelineID timeline.ID
}

// A manifest of format 1 ends before the last line, and so names timeline zero.
const (
	manifestFormat = "end %d\nlast record %d %d %d\nlast repair %d\ntimeline %d %d\n"
	format1Fields  = 5
)

func (n manifest) encode() []byte {
	return fmt.Appendf(nil, manifestFormat,
		n.end, n.last.Position, n.last.Size, n.at, n.lastRepair, n.timeline, n.timelineID)
}

// readManifest reads the manifest in a log's directory. A malformed manifest counts as not found.
func readManifest(fsys vfs.FS, logDir string) (n manifest, found bool, err error) {
	const mostBytes = 256
	text, err := vfs.ReadPrefix(fsys, filepath.Join(logDir, manifestName), mostBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return n, false, nil
	}
	if err != nil {
		return n, false, err
	}
	fields, err := fmt.Sscanf(string(text), manifestFormat,
		&n.end, &n.last.Position, &n.last.Size, &n.at, &n.lastRepair, &n.timeline, &n.timelineID)
	complete := err == nil || fields == format1Fields
	return n, complete && n.end >= commitlog.Origin, nil
}

// Backup copies the store that c names into a directory that is empty or holds an earlier backup of it.
func Backup(ctx context.Context, c engine.Config, dest string) (Report, error) {
	// What a power cut could still take from the source would make the two histories differ.
	syncSource := func(j *job) error { return j.source.Sync() }
	return run(ctx, c, dest, syncSource, func(j *job) error {
		var earlier manifest
		if j.earlier != nil {
			var err error
			if earlier, err = j.checkEarlier(); err != nil {
				return err
			}
		}
		return j.copyStore(j.source.End, func() error {
			n, err := j.stage(j.source.End)
			if err != nil {
				return err
			}
			if !continuesFrom(j.timelines, earlier) {
				return j.refuseBackup(otherHistory)
			}
			return vfs.WriteFile(j.dest.FS, filepath.Join(j.dest.Staged(), manifestName), n.encode())
		})
	})
}

const otherHistory = "holds messages that the source does not, " +
	"as it would if the source had been restored to an earlier time"

func (j *job) refuseBackup(why string) error {
	return j.refuse(why + "; back up into another directory")
}

// continuesFrom reports whether a log with the given timelines has had every record of the backup that n describes,
// whatever has been cleaned since. The caller has checked that the log is at least as long as the backup.
func continuesFrom(timelines []timeline.Timeline, n manifest) bool {
	found := n.timeline == 0
	for _, t := range timelines {
		if t.Number > n.timeline {
			return found && t.ParentEnd >= n.last.End()
		}
		found = t.Number == n.timeline && t.ID == n.timelineID
	}
	return found
}

// checkEarlier returns the manifest of the backup in the destination. It refuses a destination that holds anything
// which the new backup would lack. Timelines are compared later, once the source has been read.
func (j *job) checkEarlier() (manifest, error) {
	n, found, err := readManifest(j.dest.FS, j.dest.Log())
	switch {
	case err != nil:
		return n, err
	case *j.earlier != j.parts.ID:
		return n, j.refuseBackup("holds another store")
	case !found:
		return n, j.refuseBackup("holds a store that is not a backup")
	}
	written, err := j.writtenSince(n.end)
	if err != nil {
		return n, err
	}
	if written {
		return n, j.refuseBackup("has been written to since it was a backup")
	}
	if j.lastRepair != 0 && j.lastRepair != n.lastRepair {
		return n, j.refuseBackup("is from before the source was repaired, and may hold the only copy of what that has lost")
	}
	same, err := j.sourceHas(n)
	if err != nil {
		return n, err
	}
	if !same {
		return n, j.refuseBackup(otherHistory)
	}
	return n, nil
}

// writtenSince reports whether the earlier backup has records past a position. Opening it for writing
// and closing it adds none.
func (j *job) writtenSince(end commitlog.Position) (written bool, err error) {
	log, err := j.openLog(j.dest.Log())
	if err != nil {
		return false, err
	}
	defer log.Close()
	visit := func(r *commitlog.Record) error {
		written = written || r.Position >= end && !r.Kind.FrameOnly()
		return j.ctx.Err()
	}
	_, err = log.Replay(end, end, visit)
	if errors.Is(err, errs.Damaged) { // corruption may hide later writes, so read past it
		_, err = log.Survey(end, commitlog.Visitor{Record: visit, Flaw: func(commitlog.Flaw) error { return nil }})
	}
	switch {
	case errors.Is(err, commitlog.ErrCleaned):
		return true, nil
	case errors.Is(err, errs.Damaged): // the new backup replaces the corrupt segment
		return written, nil
	}
	return written, err
}

// sourceHas reports whether the source has, or has cleaned away, the last record of a backup.
func (j *job) sourceHas(n manifest) (same bool, err error) {
	if n.last.Size == 0 {
		return true, nil
	}
	// A log rolls without any write, so a seal and a header must not pass for the record.
	written, err := j.parts.Log.BeforeSeal(j.source.End)
	if err != nil {
		return false, err
	}
	if n.last.End() > written {
		return false, nil
	}
	var reader commitlog.Reader
	var r commitlog.Record
	err = reader.Use(j.parts.Log, func() error { return reader.Read(n.last, &r) })
	if errors.Is(err, errs.Damaged) { // either the source is corrupt, or no record starts at that position
		return false, j.checkSource()
	}
	if errors.Is(err, commitlog.ErrGone) {
		return true, nil
	}
	return r.Location == n.last && r.StoredAt == n.at, err
}
