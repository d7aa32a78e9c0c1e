package inbox

import (
	"errors"
	"io"
	"log"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
)

func TestFullSize(t *testing.T) {
	want := size{traffic{50_000, 500}, traffic{4_950_000, 99_500}, 5000}
	if got := sizeOf(5_000_000); got != want {
		t.Errorf("the full size is %+v, want %+v", got, want)
	}
}

func TestKeptStoresServeRunsUntilOneIsWrong(t *testing.T) {
	var progress strings.Builder
	o := Orders{
		Messages: 5000, Runs: 1, Seed: 1, Only: regexp.MustCompile(""), SQLite: true, QuietPeriod: 10 * time.Millisecond,
		Keep: t.TempDir(), Progress: log.New(&progress, "", 0),
	}
	for range 2 {
		if rows, err := Run(o); err != nil || len(rows) != len(Names) {
			t.Fatalf("the run gave %+v and %v", rows, err)
		}
	}
	if loads := strings.Count(progress.String(), "is loaded"); loads != 6 {
		t.Errorf("two runs have loaded %d stores, want 6", loads)
	}

	db, err := braid.Open(filepath.Join(o.Keep, "inbox-Braid-500-4500-1"), braid.Options{})
	if err != nil {
		t.Fatal(err)
	}
	_, err = db.Queue(topic, conversationName(0)).Append(ctx, braid.Message{Body: []byte("not in the history")})
	if err := errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
	o.Progress = log.New(io.Discard, "", 0)
	if _, err := Run(o); !errors.Is(err, harness.ErrWrong) {
		t.Errorf("the run on a store with a message too many gave %v", err)
	}
}

func TestConversationIDsCanBeUndone(t *testing.T) {
	s := sqliteStore{names: map[int64]string{}}
	for _, number := range []int{0, 1, 499, 99_999, idMask} {
		if got, want := s.nameOf(conversationID(number)), conversationName(number); got != want {
			t.Errorf("conversation %d comes back as %s, want %s", number, got, want)
		}
	}
}
