package compat

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cluster"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/scheduler"
	"github.com/braidlog/braid/internal/maintenance/backup"
	"github.com/braidlog/braid/internal/maintenance/repair"
	"github.com/braidlog/braid/internal/testkit/simfs"
	"github.com/braidlog/braid/internal/view/pending"
	"github.com/braidlog/braid/internal/view/retired"
)

var freezeInto = flag.String("freeze", "", "make fixtures of the present format in this directory, which must not exist")

const (
	simulatedDir = "/store"
	// Nothing in a fixture may expire later, or its answers would change.
	twoCenturies   = 200 * 365 * 24 * time.Hour
	twoCenturiesMs = "6307200000000"
	deadBody       = "taken back in time"
	// changesAfterToken is how many live messages follow the token, at least.
	changesAfterToken = 4
)

var farFuture = time.Date(9000, 1, 1, 0, 0, 0, 1, time.UTC)

func plain(body string) braid.Message { return braid.Message{Body: []byte(body)} }

func keyed(key, body string) braid.Message {
	return braid.Message{Key: []byte(key), Body: []byte(body)}
}

// An author writes the fixtures, on a simulated disk and with no background work, so that each record
// and file is there by design.
type author struct {
	*braid.Store
	t      *testing.T
	ctx    context.Context
	disk   *simfs.Disk
	engine *engine.Engine
	asks   scheduler.Resolver
	ahead  time.Duration // of the store's clock
}

func TestFreeze(t *testing.T) {
	if *freezeInto == "" {
		t.Skip("it runs once for each format, with -freeze")
	}
	check(t, os.Mkdir(*freezeInto, 0o755))
	a := &author{t: t, ctx: t.Context(), disk: simfs.New(1, 512)}
	a.startAsANode()
	a.open()
	a.writeMessages()
	a.writeAndSort()
	a.writeAndClean()
	a.damageAndRepair()
	token, err := a.Token(a.ctx)
	check(t, err)
	a.save("token.txt", []byte(token+"\n"))
	a.writeMarks()
	a.writeMessaging()
	a.writeInbox()
	a.writeImported()
	a.writeOverdue()
	check(t, a.Close())
	clean := a.disk
	a.saveFiles("clean", simulatedDir, clean.Files())
	a.saveAnswers("clean", token)
	for state, interrupt := range map[string]func() map[string][]byte{"crashed": a.writeAndCrash, "erasing": a.eraseAndCrash, "repairing": a.repairAndCrash} {
		a.disk = clean.Kill()
		a.saveFiles(state, simulatedDir, interrupt())
	}
	a.saveAnswers("crashed", token)
	a.disk = clean.Kill()
	_, err = backup.Backup(a.ctx, a.config(), "/backup")
	check(t, err)
	a.saveFiles("backup", "/backup", a.disk.Files())
}

func (a *author) config() engine.Config {
	c := engine.Defaults(simulatedDir)
	c.FS, c.ReserveBytes, c.Now = a.disk, 4096, func() time.Time { return time.Now().Add(a.ahead) }
	c.Resolver = a.asks
	return c
}

func (a *author) open() {
	var err error
	a.engine, err = engine.Open(a.config())
	check(a.t, err)
	a.Store = new(braid.Store)
	engine.Bind(a.Store, a.engine)
}

func (a *author) put(topic, queue string, m braid.Message, options ...braid.AppendOption) braid.Receipt {
	a.t.Helper()
	receipt, err := a.Queue(topic, queue).Append(a.ctx, m, options...)
	check(a.t, err)
	return receipt
}

func (a *author) set(topic string, values map[string]string) {
	check(a.t, a.Configure(a.ctx, topic, values))
}

// startAsANode begins the log in a cluster, which alone writes epochs, and takes the log out of it.
func (a *author) startAsANode() {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(a.t, err)
	dir, c := a.t.TempDir(), cluster.Config{Name: "first", Addr: l.Addr().String(), PlainTCP: true}
	check(a.t, errors.Join(l.Close(), cluster.Create(dir, c)))
	a.Store, err = cluster.Open(a.ctx, dir, c)
	check(a.t, err)
	a.put("chat", "alice:bob", plain("written in a cluster"))
	check(a.t, errors.Join(a.Close(), vfs.MakeDir(a.disk, simulatedDir), vfs.MakeDir(a.disk, simulatedDir+"/commitlog")))
	for _, name := range filesOf(a.t, filepath.Join(dir, "commitlog")) {
		data, err := os.ReadFile(filepath.Join(dir, "commitlog", name))
		check(a.t, errors.Join(err, vfs.WriteFile(a.disk, simulatedDir+"/commitlog/"+name, data)))
	}
}

// writeAndSort leaves a sorted segment with symbols, and messages whose keys are their dedupe keys.
func (a *author) writeAndSort() {
	for n := range 30 {
		key := strconv.Itoa(n)
		m := keyed(key, "the same thing is said again and again, for the symbols' sake")
		m.Tag = "sender " + strconv.Itoa(n%3)
		a.put("chat", "sorted", m, braid.DedupeKey(key))
	}
	check(a.t, a.Compact(a.ctx, ""))
}

// writeMessages uses each field, and each form of a time.
func (a *author) writeMessages() {
	a.set("", map[string]string{
		"dedupe.window.ms": twoCenturiesMs, "delete.retention.ms": twoCenturiesMs, "segment.bytes": "2097152",
		"store.max.bytes": "1073741824", "store.full.policy": "drop.oldest", "log.cleaner.backoff.ms": "60000",
		"log.cleaner.dedupe.buffer.size": "65536", "log.cleaner.io.max.bytes.per.second": "-1",
	})
	a.set("set", map[string]string{
		"cleanup.policy": "compact,delete", "retention.bytes": "1048576", "erase.on.delete": "true",
		"min.compaction.lag.ms": "1", "max.compaction.lag.ms": twoCenturiesMs,
	})
	a.put("set", "0", keyed("k", "in a topic with the other settings"))
	a.set("chat", map[string]string{"compression.type": "zstd", "index.interval.bytes": "100", "retention.bytes": "1"})
	a.set("chat", map[string]string{"retention.bytes": ""})
	for _, m := range []braid.Message{
		{Key: []byte("m-1"), Body: []byte("in milliseconds"), Time: time.UnixMilli(1_700_000_000_123), Tag: "red"},
		{Key: []byte("m-2"), Body: []byte("in nanoseconds"), Time: time.Unix(1_600_000_000, 123_456_789), LookupKeys: [][]byte{[]byte("alice"), {}}},
		{Key: []byte{}, Body: []byte{}, Time: time.Date(1, 1, 1, 0, 0, 1, 0, time.UTC), Tag: "red"},
		{Key: []byte("m-1"), Time: time.Date(9999, 12, 31, 23, 59, 59, 999_999_999, time.UTC), Tag: "grün"},
		{Body: []byte{0, 0xff, '\n'}, Headers: []braid.Header{{Key: "h", Value: []byte("1")}, {Key: "h", Value: []byte{}}, {Key: "null"}}},
		{Body: bytes.Repeat([]byte("compressed "), 12), LookupKeys: [][]byte{[]byte("alice")}},
	} {
		a.put("chat", "alice:bob", m)
	}
	a.put("chat", "世界 /..", keyed("m-2", "in another queue"))
	for _, second := range []int64{10, 20, 30, 25, 40, 50, 60} { // several spans of the time index
		a.put("chat", "times", braid.Message{Body: []byte("t"), Time: time.Unix(second, 0)})
	}
}

// writeAndClean leaves a packed segment with gaps, a tombstone that waits, a restamped queue and a retired one.
func (a *author) writeAndClean() {
	a.set("state", map[string]string{"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.25"})
	for _, m := range []braid.Message{keyed("a", "old"), keyed("b", "kept"), keyed("c", "old"), keyed("a", "new"), {Key: []byte("c")}} {
		a.put("state", "0", m)
	}
	a.set("expiring", map[string]string{"retention.ms": twoCenturiesMs, "message.timestamp.type": "LogAppendTime"})
	a.ahead = time.Minute
	a.put("expiring", "0", plain("stored while the clock was ahead"))
	a.ahead = 0
	a.put("gaps", "erased", plain("in a queue whose name is erased"))
	check(a.t, a.Queue("gaps", "erased").Delete(a.ctx))
	check(a.t, a.Erase(a.ctx))
}

func (a *author) damageAndRepair() {
	const doomed = "lost to damage"
	for _, body := range []string{"before the damage", doomed, "after the damage"} {
		a.put("gaps", "repaired", plain(body))
	}
	check(a.t, a.Close())
	a.damage(doomed)
	_, err := repair.Run(a.ctx, a.config())
	check(a.t, err)
	a.open()
}

// damage flips a bit of the record that holds some text.
func (a *author) damage(doomed string) {
	for path, data := range a.disk.Files() {
		if i := bytes.Index(data, []byte(doomed)); i >= 0 {
			data[i] ^= 1
			check(a.t, vfs.WriteFile(a.disk, path, data))
		}
	}
}

// writeMarks deletes in each way, and leaves the dead records in the log.
func (a *author) writeMarks() {
	for _, queue := range []string{"deleted", "trimmed", "dropped"} {
		for _, key := range []string{"x", "y", "z"} {
			a.put("gaps", queue, keyed(key, queue))
		}
	}
	a.put("gaps", "skipped", plain("far along"), braid.AtOffset(1<<40))
	_, err := a.Queue("gaps", "deleted").DeleteKey(a.ctx, []byte("y"))
	check(a.t, errors.Join(err, a.Queue("gaps", "trimmed").DeleteBefore(a.ctx, 2), a.Queue("gaps", "dropped").Delete(a.ctx),
		a.Queue("gaps", "skipped").SkipTo(a.ctx, 1<<41)))
	check(a.t, a.engine.Checkpoint(a.ctx))
	// The segment is too old for the second of these, and is sealed.
	a.set("", map[string]string{"segment.ms": "1"})
	a.ahead = time.Millisecond
	a.set("", map[string]string{"segment.ms": twoCenturiesMs})
	a.ahead = 0
}

func (a *author) prepare(name string) {
	var b braid.Batch
	check(a.t, errors.Join(b.Append("orders", name, keyed("k", name), braid.DedupeKey(name)),
		b.Append("orders", name, plain("scheduled by "+name), braid.DeliverAt(farFuture)),
		b.CommitCursor(a.Queue("orders", name).Cursor("billing"), braid.End), a.Prepare(a.ctx, name, &b, twoCenturies)))
}

func (a *author) writeMessaging() {
	q := a.Queue("chat", "alice:bob")
	check(a.t, errors.Join(q.Cursor("alice").Commit(a.ctx, 3), q.Cursor("left").Commit(a.ctx, 1), q.Cursor("left").Delete(a.ctx)))
	a.failOnce()
	a.put("chat", "alice:bob", plain("sent once"), braid.DedupeKey("once"))
	var b braid.Batch
	check(a.t, errors.Join(b.Append("chat", "alice:bob", plain("in a batch")), b.Append("inbox", "bob", plain("a notice")), b.SetDedupeKey("batch once")))
	_, err := a.Write(a.ctx, &b)
	check(a.t, err)

	a.put("inbox", "bob", keyed("s", "waiting"), braid.DeliverAt(farFuture))
	a.put("inbox", "bob", plain("released"), braid.DeliverAt(time.Unix(1, 0)))
	check(a.t, errors.Join(a.CancelScheduled(a.ctx, a.put("inbox", "bob", plain(deadBody), braid.DeliverAt(farFuture)).ID()), a.engine.Background.Deliver()))
	for _, name := range []string{"committed", "aborted", "open", "late"} {
		a.prepare(name)
	}
	_, err = a.Commit(a.ctx, "committed")
	check(a.t, errors.Join(err, a.Abort(a.ctx, "aborted")))
}

// writeInbox leaves changes in an inbox, and messages that have expired or will. The leave precedes the token, since
// the erasure in one of the states takes it.
func (a *author) writeInbox() {
	room, other := a.Queue("rooms", "a"), a.Queue("rooms", "b")
	check(a.t, errors.Join(room.Cursor("bob").Commit(a.ctx, 0), other.Cursor("bob").Commit(a.ctx, 0), other.Cursor("bob").Delete(a.ctx)))
	first, err := a.Topic("rooms").Inbox("bob").Changes(a.ctx, "", 1)
	check(a.t, err)
	a.save("inbox-token.txt", []byte(first.Next+"\n"))
	a.put("rooms", "a", braid.Message{Body: []byte("expired, and marked"), ExpiresAt: time.Unix(1e9, 0)})
	check(a.t, a.engine.Background.Expire())
	a.put("rooms", "a", braid.Message{Body: []byte("expires"), ExpiresAt: time.Date(2250, 1, 1, 0, 0, 0, 1, time.UTC)})
	released := a.put("rooms", "a", plain("released"), braid.DeliverAt(time.Unix(1, 0)))
	a.save("scheduled-id.txt", []byte(released.ID()+"\n"))
	check(a.t, errors.Join(a.engine.Background.Deliver(), room.Cursor("bob").Advance(a.ctx, 2)))
}

// writeImported leaves what only an import writes: reserved offsets, and a queue that another store has retired.
func (a *author) writeImported() {
	key := retired.Key{1}
	part := retired.Part{Key: key, Next: map[retired.Digest]commitlog.Offset{
		key.DigestOf(commitlog.JoinName("gaps", "imported")): 87,
	}}
	a.put("gaps", "reserved", plain("before the offsets that the source has lost"))
	records := append(part.Records(), command.Reserve(commitlog.JoinName("gaps", "reserved"), 40))
	_, err := a.engine.Submit(a.ctx, &command.Command{Records: records}, nil)
	check(a.t, err)
}

// writeOverdue leaves two transactions past their deadlines, of which the application has to decide one.
func (a *author) writeOverdue() {
	for _, name := range []string{"overdue", "overdue, and asks"} {
		var b braid.Batch
		a.ahead = -20 * 365 * 24 * time.Hour
		check(a.t, errors.Join(b.Append("orders", name, plain(name)), a.Prepare(a.ctx, name, &b, time.Second)))
		a.ahead, a.asks = 0, func(context.Context, *pending.Transaction) (bool, error) { return true, nil }
		check(a.t, a.Close())
		a.open()
	}
	a.engine.TrustClock()
	a.put("inbox", "bob", plain("stored with the clock right again"))
}

// filesBefore returns the files as they are just before a step first does something to a file of some name.
func (a *author) filesBefore(verb simfs.Verb, name string, step func() error) (files map[string][]byte) {
	a.disk.Before = func(op simfs.Op) error {
		if files == nil && op.Verb == verb && strings.Contains(op.Path, name) {
			files = a.disk.Files()
		}
		return nil
	}
	if check(a.t, step()); files == nil {
		a.t.Fatalf("there was no %s of %s", verb, name)
	}
	return files
}

// eraseAndCrash dies with a packed segment beside those that it replaces.
func (a *author) eraseAndCrash() map[string][]byte {
	a.open()
	return a.filesBefore(simfs.Remove, "/commitlog/", func() error { return a.Erase(a.ctx) })
}

// repairAndCrash dies in the repair of a record that was dead anyway.
func (a *author) repairAndCrash() map[string][]byte {
	a.damage(deadBody)
	return a.filesBefore(simfs.Remove, "/commitlog/0", func() error {
		_, err := repair.Run(a.ctx, a.config())
		return err
	})
}

// failOnce leaves a cursor that waits to try again.
func (a *author) failOnce() {
	ctx, stop := context.WithCancel(a.ctx)
	done := make(chan error)
	go func() {
		done <- a.Topic("expiring").Consume(ctx, "worker", braid.GroupOptions{Backoff: twoCenturies},
			func(context.Context, *braid.Delivery) error { return errors.New("not now") })
	}()
	for attempts := 0; attempts == 0; {
		info, err := a.Queue("expiring", "0").Cursor("worker").Info(a.ctx)
		check(a.t, err)
		attempts = info.Attempts
	}
	if stop(); !errors.Is(<-done, context.Canceled) {
		a.t.Fatal("the group has failed")
	}
}

// writeAndCrash returns the files of a store that has died in a checkpoint, and in the last record of a batch.
func (a *author) writeAndCrash() map[string][]byte {
	a.open()
	a.set("inbox", map[string]string{"index.interval.bytes": "0"})
	a.put("chat", "alice:bob", keyed("m-3", "past the checkpoint"))
	a.put("inbox", "bob", plain("scheduled past the checkpoint"), braid.DeliverAt(farFuture))
	_, err := a.Queue("gaps", "deleted").DeleteAt(a.ctx, 0)
	check(a.t, errors.Join(err, a.Queue("chat", "alice:bob").Cursor("alice").Advance(a.ctx, braid.End), a.Abort(a.ctx, "late")))
	stopped := errors.New("stopped")
	a.disk.Before = func(op simfs.Op) error {
		if op.Verb == simfs.Rename || op.Verb == simfs.Remove {
			return stopped
		}
		return nil
	}
	if err := a.engine.Checkpoint(a.ctx); !errors.Is(err, stopped) {
		a.t.Fatalf("the checkpoint has returned %v", err)
	}
	const torn, durableMark = "the torn end", simulatedDir + "/commitlog/" + commitlog.DurableName
	markBefore := a.disk.Files()[durableMark]
	var b braid.Batch
	check(a.t, errors.Join(b.Append("chat", "alice:bob", plain("whole, but in a torn batch")), b.Append("inbox", "bob", plain(torn))))
	_, err = a.Write(a.ctx, &b)
	check(a.t, err)
	files := a.disk.Files()
	files[durableMark] = markBefore
	for _, data := range files {
		if i := bytes.Index(data, []byte(torn)); i >= 0 {
			clear(data[i+1:])
		}
	}
	return files
}

func (a *author) save(name string, data []byte) {
	path := filepath.Join(*freezeInto, name)
	check(a.t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644)))
}

func (a *author) saveFiles(state, dir string, files map[string][]byte) {
	files[simulatedDir+"/LOCK"] = []byte("4242\n") // which the simulated disk does without
	for path, data := range files {
		if name, inside := strings.CutPrefix(path, dir); inside {
			a.save(state+name, data)
		}
	}
}

// saveAnswers saves what a store answers. Read that against what was written above before committing it.
func (a *author) saveAnswers(state string, token braid.Token) {
	dir := a.t.TempDir()
	check(a.t, os.CopyFS(dir, os.DirFS(filepath.Join(*freezeInto, state))))
	s, err := braid.Open(dir, braid.Options{})
	check(a.t, err)
	a.save(state+"-queries.txt", []byte(queries(a.t, s, token)))
	a.save("inbox.txt", []byte(inbox(a.t, s, format(*freezeInto))))
	a.save(state+"-writes.txt", []byte(writes(a.t, s)))
	check(a.t, s.Close())
}
