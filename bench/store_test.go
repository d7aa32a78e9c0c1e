package main

import (
	"errors"
	"fmt"
	"reflect"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

// The rows have unique keys, and times out of order only by chance. A contender must still be a
// store that would be right without that help.
func TestStoresHandleRepeatedKeysAndTimesOutOfOrder(t *testing.T) {
	for _, c := range contenders {
		if c.bound {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			s, err := c.open(storeConfig{dir: t.TempDir(), queues: []string{"1", "10"}})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() {
				if err := s.close(); err != nil {
					t.Error(err)
				}
			})
			key := []byte("key")
			for i, unixNanos := range []int64{100, 999, 200} {
				if _, err := s.append(message{queue: 1, unixNanos: unixNanos, key: key, body: []byte("body")}); err != nil {
					t.Fatal(err)
				}
				if r, found, err := s.lookup(key); !errors.Is(err, errNoKeyIndex) && (err != nil || !found || r.offset != int64(i)) {
					t.Errorf("lookup = offset %d, %t, %v; want the newest, %d", r.offset, found, err, i)
				}
			}
			if offset, found, err := s.seek(1, 200); err != nil || !found || offset != 1 {
				t.Errorf("seek = %d, %t, %v; want offset 1", offset, found, err)
			}
			for queue, want := range []int{0, 3} {
				if page, err := s.newest(queue, make([]record, pageLength)); err != nil || len(page) != want {
					t.Errorf("newest of queue %d = %d records, %v; want %d", queue, len(page), err, want)
				}
			}
		})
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
