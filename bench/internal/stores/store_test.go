package stores

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/braidlog/braid/bench/internal/harness"
)

// The rows have unique keys, and times out of order only by chance. A contender must still be a
// store that would be right without that help.
func TestStoresHandleRepeatedKeysAndTimesOutOfOrder(t *testing.T) {
	for _, c := range All {
		if c.Bound {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			s, err := c.Open(harness.StoreConfig{Dir: t.TempDir(), Queues: []string{"1", "10"}})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() {
				if err := s.Close(); err != nil {
					t.Error(err)
				}
			})
			key := []byte("key")
			for i, unixNanos := range []int64{100, 999, 200} {
				if _, err := s.Append(harness.Message{Queue: 1, UnixNanos: unixNanos, Key: key, Body: []byte("body")}); err != nil {
					t.Fatal(err)
				}
				r, found, err := s.Lookup(key)
				if !errors.Is(err, harness.ErrNoKeyIndex) && (err != nil || !found || r.Offset != int64(i)) {
					t.Errorf("lookup = offset %d, %t, %v; want the newest, %d", r.Offset, found, err, i)
				}
			}
			if offset, found, err := s.Seek(1, 200); err != nil || !found || offset != 1 {
				t.Errorf("seek = %d, %t, %v; want offset 1", offset, found, err)
			}
			for queue, want := range []int{0, 3} {
				if page, err := s.Newest(queue, make([]harness.Record, harness.PageLength)); err != nil || len(page) != want {
					t.Errorf("newest of queue %d = %d records, %v; want %d", queue, len(page), err, want)
				}
			}
		})
	}
}

func TestCheckedBoltNoticesAChangedByte(t *testing.T) {
	c := harness.StoreConfig{Dir: t.TempDir(), Queues: []string{"1"}}
	with := func(fn func(harness.Store) error) error {
		s, err := openCheckedBolt(c)
		if err != nil {
			t.Fatal(err)
		}
		return harness.Using(s, fn)
	}
	err := with(func(s harness.Store) error {
		_, err := s.Append(harness.Message{Key: []byte("key"), Body: []byte("the body")})
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(c.Dir, "bolt")
	file, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, bytes.ReplaceAll(file, []byte("the body"), []byte("the bodY")), 0o600); err != nil {
		t.Fatal(err)
	}
	err = with(func(s harness.Store) error { return s.Scan(0, func(harness.Record) {}) })
	if !errors.Is(err, errChecksum) {
		t.Errorf("the scan gave %v", err)
	}
}

func TestNATSMessageHasTheServersLayout(t *testing.T) {
	layout := func(of reflect.Type) (text string) {
		for f := range of.Fields() {
			text += fmt.Sprintf("%v at %d; ", f.Type, f.Offset)
		}
		return text
	}
	if got, want := layout(reflect.TypeFor[natsMessage]()), layout(reflect.TypeFor[server.StoreMsg]()); got != want {
		t.Errorf("natsMessage is %s, want %s", got, want)
	}
}
