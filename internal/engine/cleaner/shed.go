package cleaner

import (
	"context"
	"errors"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
)

// Shed drops no live message if the policies have freed this fraction of the headroom. With less room than that, each
// of the next writes would wait for another round of cleaning.
const slackFraction = 8

// Shed brings the store under its cap, if excess says that it is over once no other job is running. It first frees what
// is dead or what a policy lets go. If that is not enough during a hold, it frees what the policies would let go by the
// present clock. Only then does it drop the store's oldest messages, in whatever topic, and it drops so many that the
// store has some headroom. It drops none if all together would not make room.
//
// It reports whether it has dropped any. What that frees is an estimate, so another call may have to drop more.
func (c *Cleaner) Shed(ctx context.Context, excess func() int64, headroom int64) (dropped bool, _ error) {
	slack := headroom / slackFraction
	hasRoom := func() bool { return excess() <= -slack }
	_, err := c.do(ctx, true, func(j *job) error {
		if excess() <= 0 { // another writer has seen to it
			return nil
		}
		return j.store.WithReserve(func(diskFull bool) error {
			if err := j.applyPolicies(diskFull); err != nil {
				return err
			}
			if !hasRoom() && j.store.Clock().Held() {
				if err := j.overrideHold(max(excess(), 0)+headroom, hasRoom, diskFull); err != nil {
					return err
				}
			}
			if hasRoom() {
				return nil
			}
			trimmed, err := j.dropOldest(excess, headroom, diskFull)
			dropped = dropped || trimmed
			return err
		})
	})
	return dropped, err
}

// applyPolicies kills what the policies let go, and reclaims all that is dead.
func (j *job) applyPolicies(diskFull bool) error {
	if err := j.plan(""); err != nil {
		return err
	}
	return j.reclaim(anyDead, diskFull)
}

// overrideHold lifts the hold from the oldest part of the log, so many more live bytes at a time, until the store
// has room or no part is left. The clock may be wrong, so the rest stays protected.
func (j *job) overrideHold(step int64, hasRoom func() bool, diskFull bool) error {
	for bytes := step; ; bytes += step {
		below, whole, err := j.cutFor(bytes)
		if err != nil {
			return err
		}
		j.unheldBelow = max(j.unheldBelow, below)
		if err := j.applyPolicies(diskFull); err != nil {
			return err
		}
		if whole || hasRoom() {
			return nil
		}
	}
}

// cutFor surveys the log, and returns the survey's cut for so many bytes, and whether that is the log's end.
func (j *job) cutFor(bytes int64) (below commitlog.Position, whole bool, err error) {
	s, err := j.survey()
	if err != nil {
		return 0, false, err
	}
	removed := j.queries.Log.Removed()
	err = vfs.Guard(func() error {
		below = s.cut(bytes, removed)
		return nil
	})
	return below, below == s.end(), errors.Join(err, removed.Close())
}

// cut returns about the position below which all has to go to free so many bytes. That is zero if the bytes that
// are dead already will do, and the end of the log if the whole log has to go.
func (s *survey) cut(bytes int64, removed *commitlog.RemovedSet) commitlog.Position {
	for _, t := range s.segments {
		bytes -= t.freed()
	}
	if bytes <= 0 {
		return 0
	}
	for _, files := range bySegment(s.segments) {
		t, kept := files[0], files.sum(segmentUsage.kept)
		switch {
		case bytes >= kept:
			bytes -= kept
		case t.Sorted(): // Its dead bytes are most likely its oldest, here and below.
			share := 1 - float64(kept-bytes)/float64(files.bytes())
			return t.Base + commitlog.Position(share*float64(t.Next-t.Base))
		default:
			return removed.PositionAt(t.Segment, t.dead+bytes)
		}
	}
	return s.end()
}
