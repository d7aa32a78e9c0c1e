// Package snapshot shows a store as it was at one moment, however long the looking takes and whatever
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

// Take takes the store that c names as it is now, with all that has been acknowledged. It fails with
// an *errs.Damage if the end of the log cannot be found.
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
	for err = errMoved; errors.Is(err, errMoved) || errors.Is(err, commitlog.ErrCleaned); {
		s.files = &files{FS: c.FS, logDir: parts.Dir.Log(), held: map[string]*file{}}
		if err = ctx.Err(); err == nil {
			err = s.hold(parts)
		}
		if err != nil {
			s.Close()
		}
	}
	if errors.Is(err, syscall.EMFILE) {
		return nil, fmt.Errorf("each segment takes a descriptor, so raise the limit on open files: %w", err)
	}
	if s.Config.FS = s.files; err != nil {
		return nil, err
	}
	return s, nil
}

// hold takes the views and the durable mark first, so that they are no further on than the log.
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
		if !segment.Packed() && segment.Base >= known {
			s.unpin(s.pathOf(segment.Segment))
		}
	}
	if s.Segments, err = s.holdSegments(parts.Log, end); err != nil {
		return err
	}
	for _, segment := range s.Segments {
		// A segment that was cleaned later may lack what only records past the end have killed.
		if segment.Packed() && !slices.ContainsFunc(before, func(b commitlog.SegmentInfo) bool { return b.Segment == segment.Segment }) {
			return errMoved
		}
		s.listed = append(s.listed, segment.String())
	}
	last := s.Segments[len(s.Segments)-1]
	s.held[s.pathOf(last.Segment)].limit = last.Bytes
	return nil
}

// holdViews returns the position of the checkpoint that it holds.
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

func (s *Store) holdSegments(log *commitlog.Log, end commitlog.Position) ([]commitlog.SegmentInfo, error) {
	if err := log.Relist(); err != nil {
		return nil, err
	}
	segments, err := log.Segments(end)
	for i := 0; i < len(segments) && err == nil; i++ {
		var found bool
		if found, err = s.pin(s.pathOf(segments[i].Segment)); err == nil && !found {
			return nil, s.explainMissing(segments[i].Segment)
		}
	}
	return segments, err
}

// explainMissing tells a segment that has just been cleaned, or made again, from a name that leads nowhere.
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
		if !segment.Packed() {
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
