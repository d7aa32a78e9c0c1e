package view

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/braidlog/braid/checkpoint"
)

// fanIn is how many files of one size it takes to merge. An entry is rewritten once each time its
// view grows by this factor, and a query visits about half as many files for each such step.
const fanIn = 4

// due returns how many of the newest files to merge: back to the oldest one that is small beside
// all that is newer. It returns zero if there is none.
func due(files []checkpoint.File, maxBytes int64) (n int) {
	var newer int64
	for i, f := range files[:fitting(files, maxBytes)] {
		// An eighth of slack, since merged files are smaller than the sum of their inputs.
		if i > 0 && f.Bytes*(fanIn-1) <= newer+newer/8 {
			n = i + 1
		}
		newer += f.Bytes
	}
	return n
}

// fitting returns how many of the first files hold at most maxBytes together, and at least one.
func fitting(files []checkpoint.File, maxBytes int64) (n int) {
	for n < len(files) && (n == 0 || files[n].Bytes <= maxBytes) {
		maxBytes -= files[n].Bytes
		n++
	}
	return n
}

// mergeable returns the first files, up to one that is known to have no room for those before it.
func mergeable(files []*File) []*File {
	for i, f := range files {
		if i > 0 && f.full.Load() {
			return files[:i]
		}
	}
	return files
}

// Merge implements View. Flushes may add newer files meanwhile.
func (c *lifecycle[M, F]) Merge(ctx context.Context, m Merging) (merged bool, err error) {
	if m.All || m.Only != nil {
		return true, c.rewrite(ctx, m)
	}
	for {
		var n int
		err := c.Read(func(l *Layers[M, F]) error {
			if n = due(describe(mergeable(l.raw)), m.MaxBytes); n == 0 {
				return nil
			}
			return c.merge(ctx, l.raw[:n], m)
		})
		if n == 0 {
			return merged, err
		}
		if errors.Is(err, errTooLarge) {
			continue
		}
		merged = true
		if err != nil {
			return merged, err
		}
	}
}

// rewrite rewrites all files or the chosen ones, and waits until the old ones are no longer in use.
func (c *lifecycle[M, F]) rewrite(ctx context.Context, m Merging) error {
	err := c.Read(func(l *Layers[M, F]) error {
		if m.All {
			return c.mergeAll(ctx, l.raw, m)
		}
		return c.rewriteChosen(ctx, l.raw, m)
	})
	if err != nil {
		return err
	}
	return c.AwaitReplaced(ctx)
}

// AwaitReplaced implements View.
func (c *lifecycle[M, F]) AwaitReplaced(ctx context.Context) error {
	for _, released := range c.replaced {
		select {
		case <-released:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (c *lifecycle[M, F]) mergeAll(ctx context.Context, raw []*File, m Merging) error {
	for len(raw) > 0 {
		n := fitting(describe(mergeable(raw)), m.MaxBytes)
		err := c.merge(ctx, raw[:n], m)
		if errors.Is(err, errTooLarge) {
			continue
		}
		if err != nil {
			return err
		}
		raw = raw[n:]
	}
	return nil
}

func (c *lifecycle[M, F]) rewriteChosen(ctx context.Context, raw []*File, m Merging) error {
	for i, f := range raw {
		chosen, err := m.Only(f.sequential())
		if err != nil {
			return err
		}
		if !chosen {
			continue
		}
		if err := c.merge(ctx, raw[i:i+1], m); err != nil {
			return err
		}
	}
	return nil
}

// noteReplaced adds files to those that AwaitReplaced waits for, and takes out those that are no longer in use.
func (c *lifecycle[M, F]) noteReplaced(files []*File) {
	c.replaced = slices.DeleteFunc(c.replaced, func(released chan struct{}) bool {
		select {
		case <-released:
			return true
		default:
			return false
		}
	})
	for _, f := range files {
		c.replaced = append(c.replaced, f.released)
	}
}

// merge replaces neighbouring files, given newest first, by one. That may be larger than they are, since its fields
// have to be as wide as the widest of theirs. If it is too large, the oldest of them takes no part in the next attempt.
func (c *lifecycle[M, F]) merge(ctx context.Context, raw []*File, m Merging) error {
	maxBytes := m.MaxBytes
	if len(raw) == 1 { // It has to be rewritten, and cannot be split.
		maxBytes = math.MaxInt64
	}
	f, err := c.directory.write(ctx, maxBytes, func(w *Writer) error {
		w.pacer = m.Pacer
		return guard(raw, func() error { return c.writeMerged(w, raw, m) })
	})
	if errors.Is(err, errTooLarge) {
		raw[len(raw)-1].full.Store(true)
	}
	if err != nil {
		return err
	}
	// Before and after, so that a reader that saw any of the change sees a different number.
	c.generation.Add(1)
	defer c.generation.Add(1)
	return c.adopt(f, func(l *Layers[M, F], opened F) {
		c.noteReplaced(raw)
		i := slices.Index(l.raw, raw[0])
		l.Files = slices.Replace(l.Files, i, i+len(raw), opened)
		l.raw = slices.Replace(l.raw, i, i+len(raw), f)
	})
}

func (c *lifecycle[M, F]) writeMerged(w *Writer, raw []*File, m Merging) error {
	files := make([]F, 0, len(raw))
	for _, f := range slices.Backward(raw) {
		opened, err := c.format.Open(f.sequential())
		if err != nil {
			return err
		}
		files = append(files, opened)
	}
	return c.format.Merge(w, files, m.RemovedSet)
}
