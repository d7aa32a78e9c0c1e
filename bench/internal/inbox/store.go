package inbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
)

// An item is a change, or a conversation's last message with its count of unread ones. Its bytes are the caller's.
type item struct {
	kind                      braid.ChangeKind
	conversation, sender      string
	offset, unixNanos, unread int64
	key, body                 []byte
}

func (a *item) equals(b *item) bool {
	return a.kind == b.kind && a.conversation == b.conversation && a.sender == b.sender && a.offset == b.offset &&
		a.unixNanos == b.unixNanos && a.unread == b.unread && bytes.Equal(a.key, b.key) && bytes.Equal(a.body, b.body)
}

func checkItems(got, want []item) error {
	for i := range min(len(got), len(want)) {
		if !got[i].equals(&want[i]) {
			return harness.Wrongf("item %d of the answer is %+v, want %+v", i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		return harness.Wrongf("the answer has %d items, want %d", len(got), len(want))
	}
	return nil
}

// A store answers the reader's calls. Each appends its answer to a list.
type store interface {
	// list gives the first page of the inbox.
	list(into []item) ([]item, error)
	// sync gives the changes since a token, of which there must be no more than limit, and the next token.
	sync(into []item, after string, limit int) (_ []item, next string, _ error)
	Close() error
}

// A contender is a kind of store.
type contender struct {
	name string
	// load makes a store in a directory, and leaves it closed, with no background work due.
	load func(dir string, h *history, quietPeriod time.Duration) (tokens, error)
	open func(dir string) (store, error)
}

// loadOnce returns the directory of a store, with its files in the page cache, and what load has said of it. It calls
// load unless an earlier run has kept the store.
func loadOnce[T any](o *Orders, name string, load func(dir string) (T, error)) (dir string, summary T, _ error) {
	dir = filepath.Join(o.Dir, fmt.Sprintf("%s-%s-%d", Name, name, o.Seed))
	if o.Keep != "" {
		dir = filepath.Join(o.Keep, filepath.Base(dir))
	}
	summaryPath := dir + ".json" // It is written last, so a store without one is not whole.
	encoded, err := os.ReadFile(summaryPath)
	if err == nil {
		err = errors.Join(json.Unmarshal(encoded, &summary), machine.ReadPages(dir))
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return dir, summary, err
	}
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o777)); err != nil {
		return dir, summary, err
	}
	start := time.Now()
	if summary, err = load(dir); err != nil {
		return dir, summary, fmt.Errorf("load %s: %w", name, err)
	}
	o.Progress.Printf("%s: %s is loaded (that took %.1f s)", Name, name, time.Since(start).Seconds())
	if encoded, err = json.Marshal(summary); err != nil {
		return dir, summary, err
	}
	err = errors.Join(machine.FlushFileSystem(dir), os.WriteFile(summaryPath, encoded, 0o666), machine.ReadPages(dir))
	return dir, summary, err
}
