// Package dump shows what a store's files hold, entry by entry, whether or not the store opens. It writes
// nothing, takes no lock, and goes on past corruption.
package dump

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/maintenance/snapshot"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/viewset"
)

// A Sink takes what a dump finds, in order. An error from any of its functions ends the dump.
type Sink struct {
	// Record takes an intact record of the log, whose bytes are lent for the call.
	Record func(r *commitlog.Record, s State) error
	// Flaw takes a range of a segment that fails its checks. The dump goes on after it.
	Flaw func(commitlog.Flaw) error
	// Entry takes an entry of any other file.
	Entry func(fields []slog.Attr) error
}

// Log dumps every segment of the store that c names.
func Log(ctx context.Context, c engine.Config, sink Sink) error {
	// A store that is too damaged for a snapshot, or has too many files, is dumped as it stands.
	if snap, err := snapshot.Take(ctx, c); err == nil {
		defer snap.Close()
		c = snap.Config
	}
	parts, err := engine.Inspect(c)
	if err != nil {
		return err
	}
	defer parts.Log.Close()
	saved, _, err := parts.Checkpoint()
	if err != nil {
		return err
	}
	return visitRecords(ctx, c, sink, func(v commitlog.Visitor) error {
		_, err := parts.Log.Survey(saved.Position, v)
		return err
	})
}

// File dumps one file: a segment, a view's file or a checkpoint. It may lie anywhere.
func File(ctx context.Context, c engine.Config, path string, sink Sink) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	c.Dir = ""
	if filepath.Base(filepath.Dir(path)) == commitlog.Dir {
		c.Dir = filepath.Dir(filepath.Dir(path))
	}
	// A walk passes flaws to the sink, so it fails with damage only for a header that it cannot use.
	// A checkpoint starts enough like a segment to be taken for such a one.
	asSegment := visitRecords(ctx, c, sink, func(v commitlog.Visitor) error { return commitlog.WalkFile(c.FS, path, v) })
	if !errors.Is(asSegment, commitlog.ErrNotSegment) && !errors.Is(asSegment, errs.Damaged) {
		return asSegment
	}
	err = viewFile(ctx, c, path, sink)
	if errors.Is(err, view.ErrOlderFormat) {
		return errs.Invalidf("%s is an index of an older format, which the next writer replaces", path)
	}
	if !errors.Is(err, view.ErrNotViewFile) {
		return err
	}
	switch saved, err := checkpoint.ReadFile(c.FS, path); {
	case err == nil:
		return checkpointFile(saved, sink)
	case !errors.Is(err, errs.Damaged) || path == checkpoint.Path(filepath.Dir(path)):
		return err
	case errors.Is(asSegment, errs.Damaged):
		return asSegment
	}
	return errs.Invalidf("%s is not a segment, a view's file or a checkpoint", path)
}

func viewFile(ctx context.Context, c engine.Config, path string, sink Sink) error {
	views := viewset.NewMaker(view.Env{Hash: c.Hash(commitlog.StoreID{})}, nil).Empty()
	defer views.Close()
	return view.ReadLone(c.FS, path, func(contents view.Section, isOf func(string) bool) (failure error) {
		for _, v := range views.All {
			if isOf(v.Directory().Name()) {
				err := v.Dump(contents, func(fields ...slog.Attr) bool {
					if failure == nil {
						failure = errors.Join(sink.Entry(readable(v.Directory().Name(), fields)), ctx.Err())
					}
					return failure == nil
				})
				return errors.Join(err, failure)
			}
		}
		return errs.Invalidf("%s belongs to no view that this release has", path)
	})
}

func checkpointFile(c *checkpoint.Checkpoint, sink Sink) error {
	head := []slog.Attr{slog.String("store", fmt.Sprintf("%x", c.ID)), slog.Int64("position", int64(c.Position))}
	if err := sink.Entry(head); err != nil {
		return err
	}
	for _, v := range c.Views {
		for _, f := range v.Files {
			err := sink.Entry([]slog.Attr{
				slog.String("view", v.Name), slog.Uint64("file", uint64(f.Number)), slog.Int64("bytes", f.Bytes),
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}
