package engine

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

// scheduleAll schedules n messages for tomorrow.
func (r *rig) scheduleAll(n int, message func(i int) (commitlog.QueueName, string)) {
	tomorrow := command.WriteOptions{Due: commitlog.StampOf(r.clock.Add(24 * time.Hour)).Time(), Scheduled: true}
	var c command.Command
	for i := range n {
		queue, key := message(i)
		c.Add(commitlog.Record{Kind: commitlog.KindMessage, Queue: queue, Key: []byte(key), Body: []byte("x")}, tomorrow)
	}
	check(r.t, errorOf(r.Submit(r.t.Context(), &c, nil)))
}

func (r *rig) scheduledFor(scope commitlog.QueueName) (n int64) {
	check(r.t, r.Due(r.t.Context(), &query.Due{For: scope}, counting(&n)))
	return n
}

// readsOfDeletions returns how often each deletion reads the disk, beside so many scheduled messages that it leaves.
func readsOfDeletions(t *testing.T, others int) map[string]int64 {
	const own = 30
	m := openMetered(t)
	queueOf := func(topic string) commitlog.QueueName { return commitlog.JoinName(topic, "q") }
	m.scheduleAll(others, func(i int) (commitlog.QueueName, string) { return room(i % 100), "reminder" })
	m.scheduleAll(others, func(i int) (commitlog.QueueName, string) { return queueOf("busy"), fmt.Sprint("key ", i) })
	for _, topic := range []string{"key", "queue", "topic"} {
		m.scheduleAll(own, func(int) (commitlog.QueueName, string) { return queueOf(topic), "reminder" })
	}
	check(t, m.Close())
	var reads atomic.Int64
	m.disk.Uncached = true
	m.disk.Reading = func(simfs.Read) { reads.Add(1) }
	m.reopen()

	ctx, costs := t.Context(), map[string]int64{}
	measure := func(what string, err error) {
		check(t, err)
		costs[what] = reads.Swap(0)
	}
	reads.Store(0)
	measure("a key that other queues share", errorOf(m.cleaner.DeleteKey(ctx, queueOf("key"), []byte("reminder"))))
	measure("a key among many", errorOf(m.cleaner.DeleteKey(ctx, queueOf("busy"), fmt.Append(nil, "key ", others-1))))
	measure("a queue", m.cleaner.DropQueue(ctx, queueOf("queue")))
	measure("a topic", m.cleaner.DropTopic(ctx, "topic"))
	if got, want := m.scheduledFor(""), int64(2*others-1); got != want {
		t.Errorf("%d messages are left, want %d", got, want)
	}
	return costs
}

func TestADeletionPaysNothingForOtherScheduledMessages(t *testing.T) {
	few, many := readsOfDeletions(t, 200), readsOfDeletions(t, 20_000)
	for what := range few {
		if many[what] > few[what]*17/10 || few[what] == 0 {
			t.Errorf("deleting %s takes %d reads beside few other messages, and %d beside many", what, few[what], many[what])
		}
	}
}
