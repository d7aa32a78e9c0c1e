package indexfile_test

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/indexfile"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/viewtest"
)

var keyed = view.KeyedHash(viewtest.ID)

// A log is messages at the positions 1, 2, 3 and so on, each with its position as its time.
type log []commitlog.Record

func (l *log) add(queue, key string, lookupKeys ...string) commitlog.Position {
	r := commitlog.Record{Kind: commitlog.KindMessage, Queue: commitlog.JoinName("t", queue), Key: []byte(key)}
	r.Position, r.Time.Sec = commitlog.Position(len(*l)+1), int64(len(*l)+1)
	for _, key := range lookupKeys {
		r.LookupKeys = append(r.LookupKeys, []byte(key))
	}
	*l = append(*l, r)
	return r.Position
}

func (l log) eachShape(t *testing.T, hash view.Hash, check func(*testing.T, *indexfile.View)) {
	viewtest.EachShape(t, func() *indexfile.View {
		return indexfile.New(viewtest.Directory(indexfile.Name, hash), viewtest.Queues(hash))
	}, l, check)
}

func query(queue, key string) indexfile.Query {
	return indexfile.Query{Queue: commitlog.JoinName("t", queue), Key: []byte(key), Below: math.MaxInt64}
}

// mustFind pages through the candidates, which have to be just those wanted. want is oldest first.
func mustFind(t *testing.T, v *indexfile.View, q indexfile.Query, pageSize int, want []commitlog.Position) {
	t.Helper()
	var got []commitlog.Position
	for page := q; ; page.Below = got[len(got)-1] {
		hits, err := v.Find(&page, make([]indexfile.Hit, 0, pageSize))
		viewtest.Must(t, err)
		if len(hits) == 0 {
			break
		}
		for _, hit := range hits {
			got = append(got, hit.Position)
		}
	}
	if slices.Reverse(got); !slices.Equal(got, want) {
		t.Fatalf("key %q in %q below %d: got %d candidates, want %d:\n%v\n%v", q.Key, q.Queue, q.Below, len(got), len(want), got, want)
	}
}

// The counts lie on both sides of the size at which a group gains a copy.
func TestOneKeyInManyQueues(t *testing.T) {
	for _, queues := range []int{1, 10, 11, 500} {
		var l log
		want := map[string][]commitlog.Position{"unused": nil}
		for i := range 3 * queues {
			queue := strconv.Itoa(i % queues)
			p := l.add(queue, "status")
			want[queue], want[""] = append(want[queue], p), append(want[""], p)
		}
		t.Run(fmt.Sprint(queues, " queues"), func(t *testing.T) {
			l.eachShape(t, keyed, func(t *testing.T, v *indexfile.View) {
				for queue, positions := range want {
					mustFind(t, v, query(queue, "status"), 2, positions)
				}
			})
		})
	}
}

func TestVeryManyVersions(t *testing.T) {
	for name, queues := range map[string][]string{"one queue": {"a"}, "two queues": {"a", "a", "b"}} {
		var l log
		hot := map[string][]commitlog.Position{"unused": nil}
		var cold []commitlog.Position
		for i := range 10_000 {
			queue := queues[i%len(queues)]
			p := l.add(queue, "hot")
			if hot[queue], hot[""] = append(hot[queue], p), append(hot[""], p); i%50 == 0 {
				cold = append(cold, l.add("a", strconv.Itoa(len(cold))))
			}
		}
		t.Run(name, func(t *testing.T) {
			l.eachShape(t, keyed, func(t *testing.T, v *indexfile.View) {
				for queue, want := range hot {
					q := query(queue, "hot")
					mustFind(t, v, q, 256, want)
					for _, n := range []int{0, 1, 32, 33, 100} {
						if n < len(want) {
							q.Below = want[n]
							mustFind(t, v, q, 7, want[:n])
						}
					}
				}
				for i, p := range cold { // some share the hot key's slot
					mustFind(t, v, query("a", strconv.Itoa(i)), 8, []commitlog.Position{p})
				}
			})
		})
	}
}

func TestMessageThatRepeatsAKeyIsFoundOnce(t *testing.T) {
	var l log
	var byKey, byEither []commitlog.Position
	for i := range 100 {
		queue := strconv.Itoa(i % 2)
		both, key, lookup := l.add(queue, "k", "k", "k"), l.add(queue, "k"), l.add(queue, "other", "k", "x", "k")
		byKey, byEither = append(byKey, both, key), append(byEither, both, key, lookup)
	}
	l.eachShape(t, keyed, func(t *testing.T, v *indexfile.View) {
		for _, pageSize := range []int{1, 2, 5, 1000} {
			q := query("", "k")
			mustFind(t, v, q, pageSize, byKey)
			q.LookupKeys = true
			mustFind(t, v, q, pageSize, byEither)
		}
	})
}

func TestTimeRangeIsCheckedToTheSecond(t *testing.T) {
	var l log
	for range 100 {
		l.add("a", "k")
	}
	l.eachShape(t, keyed, func(t *testing.T, v *indexfile.View) {
		q := query("a", "k")
		q.Since, q.Until = &commitlog.Time{Sec: 20, Nsec: 999}, &commitlog.Time{Sec: 23}
		mustFind(t, v, q, 3, []commitlog.Position{20, 21, 22, 23})
	})
}

func TestEmptyKeyIsIndexedAndAbsentKeyIsNot(t *testing.T) {
	var l log
	empty := l.add("a", "")
	l.add("a", "")
	l[1].Key = nil
	viewtest.EachHash(t, func(t *testing.T, hash view.Hash) {
		l.eachShape(t, hash, func(t *testing.T, v *indexfile.View) {
			mustFind(t, v, query("a", ""), 8, []commitlog.Position{empty})
		})
	})
}

func TestDedupeKeysOnly(t *testing.T) {
	var l log
	var flagged []commitlog.Position
	for i := range 300 {
		p := l.add(strconv.Itoa(i%3), "k", "k")
		if i%70 == 0 {
			l[i].KeyIsDedupeKey = true
			flagged = append(flagged, p)
		}
	}
	l.add("a", "other", "k")
	l[300].KeyIsDedupeKey = true
	l.eachShape(t, keyed, func(t *testing.T, v *indexfile.View) {
		q := query("", "k")
		q.DedupeKeysOnly = true
		mustFind(t, v, q, 2, flagged)
		q.LookupKeys = true
		mustFind(t, v, q, 2, flagged)
	})
}

func TestHitHasTheTopOfItsQueuesHash(t *testing.T) {
	var l log
	for i := range 20 {
		l.add(strconv.Itoa(i), strconv.Itoa(i))
	}
	l.eachShape(t, keyed, func(t *testing.T, v *indexfile.View) {
		for _, r := range l {
			q := query("", string(r.Key))
			hits, err := v.Find(&q, make([]indexfile.Hit, 0, 2))
			want := indexfile.Hit{Position: r.Position, QueueHash: uint16(keyed(0, []byte(r.Queue)) >> 48)}
			if len(hits) != 1 || hits[0] != want || err != nil {
				t.Errorf("got %v, %v, want %v", hits, err, want)
			}
		}
	})
}
