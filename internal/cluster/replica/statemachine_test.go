package replica

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/consumequeue"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/view/settings"
)

func TestAnUnreadableAppliedIndexLeavesTheNodeRunningAndLocked(t *testing.T) {
	c := engine.Defaults(t.TempDir())
	c.BuiltIn = map[settings.ID]settings.Value{settings.SegmentBytes: 4096}
	n, err := newNode(Config{Store: c})
	check(t, err)
	m, err := openStateMachine(n.config.Store)
	check(t, err)
	for i := range uint64(100) {
		message := commitlog.Record{Kind: commitlog.KindMessage, Queue: commitlog.JoinName("t", "q"), Body: make([]byte, 100)}
		order := command.Order{Clock: command.ClockAt(m.Now()), Trailer: indexThrough(i + 1).Record(m.Now())}
		_, refusal, err := m.apply(t.Context(), &command.Command{Records: []commitlog.Record{message}, Order: &order})
		check(t, errors.Join(refusal, err))
	}
	check(t, m.Close())
	flipInFirstFile(t, filepath.Join(c.Dir, consumequeue.Name), 8)
	flipInFirstFile(t, filepath.Join(c.Dir, commitlog.Dir), 1000)

	n, err = newNode(Config{Store: c})
	check(t, err)
	n.config.Store.Unlock = func() error {
		t.Error("the directory has been unlocked")
		return nil
	}
	if _, err := openStateMachine(n.config.Store); !errors.Is(err, errs.Damaged) {
		t.Errorf("got error %v, want damage", err)
	}
	if n.ctx.Err() != nil {
		t.Error("the node has been stopped")
	}
}

func flipInFirstFile(t *testing.T, dir string, at int) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	path := filepath.Join(dir, entries[0].Name())
	data, err := os.ReadFile(path)
	check(t, err)
	data[at] ^= 1
	check(t, os.WriteFile(path, data, 0o600))
}
