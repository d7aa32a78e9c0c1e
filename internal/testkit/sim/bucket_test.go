package sim

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/maintenance/archive"
	"github.com/braidlog/braid/internal/testkit/buckettest"
	"github.com/braidlog/braid/internal/testkit/model"
	"github.com/braidlog/braid/internal/testkit/simfs"
	"github.com/braidlog/braid/internal/view/timeline"
)

// TestABucketHasTheModelsState follows the simulator's lives, with their crashes, with a backup to a bucket. The bucket's
// clock runs fast, so that the upkeep has much to delete.
func TestABucketHasTheModelsState(t *testing.T) {
	for seed := range uint64(4) {
		s := New(seed, "", new(Counts))
		check(t, s.explain(s.followWithBucket(150)))
	}
}

func (s *Sim) followWithBucket(operations int) error {
	if err := s.recover(); err != nil {
		return err
	}
	now := time.Unix(1e9, 0)
	bucket := buckettest.NewMemory(func() time.Time { return now })
	var w *archive.Writer
	var disk *simfs.Disk
	var crashedIn timeline.Timeline
	for i := range operations {
		s.armFaults()
		if err := s.do(s.chooseOperation()); err != nil {
			return err
		}
		s.disarm()
		now = now.Add(time.Minute)
		last, err := s.store.Views.Load().Timelines.Last()
		if err != nil {
			return err
		}
		if disk != s.disk { // The machine has crashed.
			disk = s.disk
			crashedIn = last
			c := archive.Config{Store: s.config, Bucket: bucket, Keep: time.Hour, ChunkBytes: 700, PieceBytes: 500, SlackBytes: 1}
			if w, err = archive.NewWriter(c); err != nil {
				return err
			}
		}
		if !s.oneIn(3) {
			continue
		}
		if err := w.SendAll(s.ctx); err != nil {
			return err
		}
		w.CloseSegments() // The simulator checks that no file stays open.
		// Until the next timeline, the bucket may have writes that a power cut has taken.
		if last == crashedIn {
			continue
		}
		if err := s.checkBucket(bucket, last); err != nil {
			return fmt.Errorf("the bucket after %d operations: %w", i+1, err)
		}
	}
	w.Close()
	return s.closeStore()
}

func (s *Sim) checkBucket(bucket archive.Bucket, last timeline.Timeline) error {
	source := archive.Source{Bucket: bucket}
	if _, err := source.Verify(s.ctx, nil); err != nil {
		return err
	}
	// The clock may have been set back, so the history goes by its name.
	history := fmt.Sprintf("%d-%08x", last.Number, last.ID)
	c := s.config
	c.FS = simfs.New(s.seed, 512)
	c.Logger = engine.Defaults("").Logger
	if _, err := source.Restore(s.ctx, c, history, commitlog.Never); err != nil {
		return err
	}
	c.ReadOnly = true
	e, err := engine.Open(c)
	if err != nil {
		return err
	}
	got, err := model.Observe(s.ctx, e, &s.words)
	if err = errors.Join(err, e.Close()); err != nil {
		return err
	}
	return got.Diff(s.history.current())
}
