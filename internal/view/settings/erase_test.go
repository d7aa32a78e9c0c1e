package settings_test

import (
	"fmt"
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/settings"
	"github.com/braidlog/braid/internal/view/viewtest"
)

func setAt(v *settings.View, p commitlog.Position, topic string, value []byte) {
	v.Lifecycle().Apply([]commitlog.Record{{
		Location: commitlog.Location{Position: p}, Kind: commitlog.KindSettings, Queue: commitlog.JoinName(topic, ""),
		Headers: []commitlog.Header{{Key: "retention.ms", Value: value}},
	}})
}

func reopened(t *testing.T, v *settings.View) *settings.View {
	t.Helper()
	viewtest.Flush(t, v.Lifecycle())
	again := settings.New(v.Lifecycle().Directory(), nil)
	viewtest.Must(t, again.Lifecycle().Recover(v.Lifecycle().Files()))
	return again
}

func TestUnsetTopicKnowsWhereItsRecordsLie(t *testing.T) {
	v := settings.New(viewtest.Directory(settings.Name, viewtest.Constant), nil)
	setAt(v, 100, "t", []byte("1"))
	setAt(v, 200, "t", []byte("2"))
	setAt(v, 300, "live", []byte("2"))
	setAt(v, 400, "t", nil)
	v = reopened(t, v)
	if got, want := fmt.Sprint(v.Unset()), "[{t {100 201} [400] false}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	v.Lifecycle().Apply([]commitlog.Record{{Location: commitlog.Location{Position: 500}, Kind: commitlog.KindRetire, Queue: "\x00"}})
	v = reopened(t, v)
	if !v.Unset()[0].Retired || v.Changed() != 500 {
		t.Errorf("after a retirement: got %v, changed at %d", v.Unset(), v.Changed())
	}
}

// emptyCensus returns the census of a log from which cleaning has removed every record below position 1000.
func emptyCensus(t *testing.T) *commitlog.RemovedSet {
	t.Helper()
	disk := viewtest.NewDisk()
	viewtest.Must(t, commitlog.Create(disk, "/log", viewtest.ID))
	log, err := commitlog.Open(commitlog.Config{FS: disk, Dir: "/log", ID: viewtest.ID, Logger: slog.New(slog.DiscardHandler)})
	viewtest.Must(t, err)
	tail, err := log.Replay(commitlog.Origin, commitlog.Origin, func(*commitlog.Record) error { return nil })
	viewtest.Must(t, err)
	w, err := log.StartWriting(tail, commitlog.WriterConfig{Limits: commitlog.Limits{SegmentBytes: 16 << 10, SegmentAge: time.Hour}, RoomLow: func() {}})
	viewtest.Must(t, err)
	batch := []commitlog.Record{{Kind: commitlog.KindMessage, Queue: "t\x00q", Body: make([]byte, 1000)}}
	for need, err := w.Append(batch); err != nil; need, err = w.Append(batch) {
		viewtest.Must(t, w.MakeRoom(t.Context(), need))
	}
	viewtest.Must(t, w.Roll(t.Context(), 0))
	_, err = log.Rewrite(commitlog.Rewrite{
		End:     w.ActiveBase(),
		Barrier: func() (commitlog.Position, commitlog.Stamp, error) { return w.Durable(), 0, nil },
	})
	viewtest.Must(t, err)
	return log.Removed()
}

func TestMergeUncoversNoOlderRow(t *testing.T) {
	v := settings.New(viewtest.Directory(settings.Name, viewtest.Constant), nil)
	setAt(v, 100, "t", []byte("1"))
	viewtest.Flush(t, v.Lifecycle())
	setAt(v, 200, "t", nil)
	viewtest.Flush(t, v.Lifecycle())
	merge := func(maxBytes int64) {
		_, err := v.Lifecycle().Merge(t.Context(), view.Merging{All: true, MaxBytes: maxBytes, RemovedSet: emptyCensus(t)})
		viewtest.Must(t, err)
	}
	merge(1) // each file by itself
	if got := reopened(t, v).Get("t", settings.RetentionMs); got != settings.Unlimited {
		t.Errorf("the value %d has come back", got)
	}
	merge(math.MaxInt64)
	if got := append(v.Topics(), reopened(t, v).Topics()...); len(got) > 0 {
		t.Errorf("%q stay after a merge of all files", got)
	}
}
