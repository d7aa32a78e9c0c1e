// Package snapshot shows a store as it was at one moment, however long the reading takes and whatever
// its writer does meanwhile.
//
// Files that a checkpoint covers never change, and an open file outlives its removal. So it is enough
// to copy the checkpoint, to hold open the files that it names and one listing's segments, and to hide
// what the last segment gains.
package snapshot

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine"
)

// A Store is a store at one moment. Close lets go of its files.
type Store struct {
	// Config opens it, for reading.
	Config engine.Config
	// Segments cover its log up to End, which lies in the last of them, and that one is plain.
	Segments []commitlog.SegmentInfo
	End      commitlog.Position

	*files
}

// errMoved says that the writer has removed a file before it could be held.
var errMoved = errors.New("the store has changed")

// Take returns a snapshot of the store that c names, with all that has been acknowledged. It takes no lock, and
// starts again if the writer removes a file meanwhile. It fails with an *errs.Damage if the end of the log cannot be
// found.
func Take(ctx context.Context, c engine.Config) (*Store, error) {
	parts, err := engine.Inspect(c)
	if err != nil {
		return nil, err
	}
	defer parts.Log.Close()
	if err := parts.Log.CheckRepairComplete(); err != nil {
		return nil, err
	}
	s := &Store{Config: c}
	s.Config.ReadOnly = true
	for {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		s.files = &files{FS: c.FS, logDir: parts.Dir.Log(), held: map[string]*file{}}
		err := s.hold(parts)
		if err == nil {
			s.Config.FS = s.files
			return s, nil
		}
		s.Close()
		switch {
		case errors.Is(err, errMoved), errors.Is(err, commitlog.ErrCleaned): // try again
		case errors.Is(err, syscall.EMFILE):
			return nil, fmt.Errorf("each segment takes a descriptor, so raise the limit on open files: %w", err)
		default:
			return nil, err
		}
	}
}

// hold makes one attempt to open all of the store's files and to find the end of its log. It takes the views and the
// durable mark first, so that they are no further on than the log.
func (s *Store) hold(parts *engine.Parts) error {
	saved, err := s.holdViews(parts)
	if err != nil {
		return err
	}
	if err := s.copy(filepath.Join(s.logDir, commitlog.DurableName)); err != nil {
		return err
	}
	before, err := s.holdSegments(parts.Log, math.MaxInt64)
	if err != nil {
		return err
	}
	// Each attempt goes on from the end that the last one found, so they get shorter.
	known := max(s.End, saved)
	end, err := parts.Log.End(known)
	if err != nil {
		return err
	}
	s.End = end
	for _, segment := range before {
		// One that lay past a torn tail may have been removed and made again by a recovering writer.
		if !segment.Rewritten() && segment.Base >= known {
			s.unpin(s.pathOf(segment.Segment))
		}
	}
	if s.Segments, err = s.holdSegments(parts.Log, end); err != nil {
		return err
	}
	for _, segment := range s.Segments {
		// A segment that was cleaned later may lack what only records past the end have killed.
		same := func(b commitlog.SegmentInfo) bool { return b.Segment == segment.Segment }
		if segment.Rewritten() && !slices.ContainsFunc(before, same) {
			return errMoved
		}
		s.listed = append(s.listed, segment.String())
	}
	last := s.Segments[len(s.Segments)-1]
	s.lastPath = s.pathOf(last.Segment)
	s.lastBytes = last.Bytes
	return nil
}

// holdViews copies the checkpoint, opens the view files that it names, and returns its position.
func (s *Store) holdViews(parts *engine.Parts) (commitlog.Position, error) {
	if err := s.copy(checkpoint.Path(parts.Dir.Path)); err != nil {
		return 0, err
	}
	held := *parts
	held.Dir.FS = s.files
	saved, _, err := held.Checkpoint()
	if err != nil {
		return 0, err
	}
	whole := true
	for _, path := range parts.Views.Paths(saved) {
		found, err := s.pin(path)
		if err != nil {
			return 0, err
		}
		whole = whole && found
	}
	if !whole {
		if now, _, err := parts.Checkpoint(); err != nil || !now.Equal(saved) {
			return 0, errors.Join(err, errMoved)
		}
	}
	return saved.Position, nil
}

// holdSegments lists the segments that start before end, and opens each of them.
func (s *Store) holdSegments(log *commitlog.Log, end commitlog.Position) ([]commitlog.SegmentInfo, error) {
	if err := log.Relist(); err != nil {
		return nil, err
	}
	segments, err := log.Segments(end)
	if err != nil {
		return nil, err
	}
	for _, segment := range segments {
		found, err := s.pin(s.pathOf(segment.Segment))
		if err != nil {
			return nil, err
		}
		if !found {
			return nil, s.explainMissing(segment.Segment)
		}
	}
	return segments, nil
}

// explainMissing returns the error for a listed segment that could not be found. That is errMoved if it has just been
// cleaned or made again. It is the failure to open it if its name is still there, as with a dangling link.
func (s *Store) explainMissing(missing commitlog.Segment) error {
	names, err := s.FS.List(s.logDir)
	if err == nil && slices.Contains(names, missing.String()) {
		if _, err := vfs.FileSize(s.FS, s.pathOf(missing)); err != nil {
			return err
		}
	}
	return errors.Join(err, errMoved)
}

// Sync makes the log durable up to End, as far as another process can.
func (s *Store) Sync() error {
	for _, segment := range s.Segments {
		if !segment.Rewritten() {
			if err := s.held[s.pathOf(segment.Segment)].Sync(); err != nil && !vfs.Unsyncable(err) {
				return err
			}
		}
	}
	if err := s.SyncDir(s.logDir); !vfs.Unsyncable(err) {
		return err
	}
	return nil
}
