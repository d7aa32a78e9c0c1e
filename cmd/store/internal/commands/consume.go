package commands

import (
	"container/heap"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/cmdline"
	"github.com/braidlog/braid/cmd/store/internal/consumelock"
	"github.com/braidlog/braid/cmd/store/internal/exit"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/internal/admin/ops"
	"github.com/braidlog/braid/internal/admin/socket"
)

var consumeCommand = &cmdline.Command{
	Name:     "consume",
	Summary:  "Print what a group has not had, and commit its cursors",
	Synopsis: "--group G --topic T",
	Details: `Prints each queue from the group's cursor, or from its first message if the group has no cursor
there, and ends when it has caught up. With --limit, the oldest messages of all queues go first. If
a queue has been trimmed past the cursor, a warning gives the offsets that are gone.

Delivery is at least once. After every 1,000 messages or 1 MiB of bodies, at an interrupt and at the
end, it waits until its output has been synced to a file or read from a pipe, and then commits. If
the output fails or is closed, the exit status is 4 and the uncommitted messages come again. So use
--limit, and not "| head", to take a few messages. The command sees only its own reader: in "store
consume | cat | head", whatever cat has read is committed. On macOS the reader has to wait for the
end of its input.

It holds the writer's lock only at its start and while it commits, so its reader may write to the
same store. Beside an application, it commits through the admin socket. It waits up to 30 seconds
for another writer, or for another consume of the same cursors. While it runs, "store groups reset"
is refused for its cursors. If a cursor is deleted meanwhile, or a program moves it, that change
stands. It never makes a store.`,
	JSON: messageHelp,
	Examples: []string{
		`store consume --dir data --group billing --topic orders --json >> orders.jsonl`,
		`store consume --dir data --group bob --topic chat --queue alice:bob --limit 10`,
	},
	Flags: []cmdline.Flag{
		groupFlag.Described("the group `G` to read as"), topicFlag.Described("the topic `T`"), queueFlag, limitFlag,
		wideFlag,
	},
	Run: action(runConsume),
}

// Messages share a commit, and so a sync, up to these bounds. They bound what a failure repeats.
const (
	commitMessages = 1000
	commitBytes    = 1 << 20
)

// A consumer prints a group's messages. Each message is first printed, which may leave it in a buffer, then
// delivered to the disk or the pipe's reader, and only then committed.
type consumer struct {
	*call
	store   *braid.Store // opened read-only
	writer  *sharedWriter
	printer *output.Printer[*braid.Record]
	drainer *output.Drainer // nil unless the output is a pipe
	left    int             // of --limit

	undelivered      map[*queueBacklog]bool // those whose next is past their delivered
	undeliveredBytes int
	uncommitted      map[*queueBacklog]bool // those whose delivered is past their stored

	printed, delivered, committed int // counts of messages

	outputErr error // the first failure to write, after which nothing more is delivered
}

// A queueBacklog is a queue whose cursor is behind its end. Its offsets keep stored <= delivered <= next.
type queueBacklog struct {
	info  braid.QueueInfo
	queue *braid.Queue

	next      braid.Offset // all below this has been printed
	delivered braid.Offset // all below this has been delivered
	stored    braid.Offset // where the cursor stands, unless another command has moved it
	abandoned bool         // another command has moved or deleted the cursor

	oldest time.Time // the sortTime of the next message, where the queues are merged
}

func runConsume(c *call) error {
	if err := c.Require(groupFlag, topicFlag); err != nil {
		return err
	}
	return c.withSharedWriter(func(w *sharedWriter) error {
		return c.reading(func(s *braid.Store) error {
			k := &consumer{
				call:        c,
				store:       s,
				writer:      w,
				drainer:     c.DrainOutput(c.Ctx),
				left:        limitFlag.Or(c, math.MaxInt),
				undelivered: map[*queueBacklog]bool{},
				uncommitted: map[*queueBacklog]bool{},
			}
			return k.explain(output.Printing(c.Console, c.messageLayout(), k.run))
		})
	})
}

// run prints the messages. It delivers and commits even those that came before damage or an interrupt.
func (k *consumer) run(p *output.Printer[*braid.Record]) error {
	k.printer = p
	readErr := k.printQueues()
	if errors.Is(readErr, braid.ErrOutcomeUnknown) {
		return readErr
	}
	outputErr := k.deliver()
	if outputErr == nil && k.drainer != nil {
		outputErr = k.drainer.Close() // a reader that holds the writer's lock may keep it until its input ends
	}
	if err := consumelock.Retry(k.Ctx, k.commit); err != nil {
		return err
	}
	if outputErr != nil {
		return outputErr
	}
	return readErr
}

func (k *consumer) printQueues() error {
	if k.left < math.MaxInt {
		return k.printOldestFirst()
	}
	for b, err := range k.backlogs() {
		if err != nil {
			return err
		}
		if err := k.printBacklog(b, nil); err != nil {
			return err
		}
	}
	return nil
}

// backlogs yields the queues that the group has not come to the end of, in the order of their names.
func (k *consumer) backlogs() iter.Seq2[*queueBacklog, error] {
	return func(yield func(*queueBacklog, error) bool) {
		for info, err := range k.subject().Queues(k.Ctx, k.store) {
			if err != nil {
				yield(nil, err)
				return
			}
			if k.left == 0 {
				return
			}
			q := k.store.Queue(info.Topic, info.Queue)
			at, err := q.Cursor(groupFlag.Of(k.call)).Info(k.Ctx)
			if err != nil {
				yield(nil, err)
				return
			}
			info = ops.Unreserved(info)
			b := &queueBacklog{info: info, queue: q, next: at.Offset, delivered: at.Offset, stored: at.Offset}
			if at.Offset < info.Next && !yield(b, nil) {
				return
			}
		}
	}
}

// errNotNext ends the printing of a queue at a message that has to wait for another queue's.
var errNotNext = errors.New("another queue comes first")

// printBacklog prints a queue up to its end or the limit. If isNext is not nil, it fails with errNotNext
// at the first message that isNext refuses.
func (k *consumer) printBacklog(b *queueBacklog, isNext func(*braid.Record) bool) error {
	err := k.printFrom(b, b.next, isNext)
	for errors.Is(err, braid.ErrTrimmed) {
		k.Warnf("group %q has been overtaken: %s; going on with what is left", groupFlag.Of(k.call),
			strings.TrimPrefix(exit.Describe(err), braid.ErrTrimmed.Error()+": "))
		err = k.printFrom(b, braid.Start, isNext) // which now lies past all that was printed
	}
	if err != nil {
		return err
	}
	if k.left == 0 {
		return nil
	}
	return k.pass(b, b.info.Next) // the queue's last offsets may have no messages
}

func (k *consumer) printFrom(b *queueBacklog, from braid.Offset, isNext func(*braid.Record) bool) error {
	for record, err := range b.queue.Read(k.Ctx, from, braid.Limit(k.left)) {
		if err != nil {
			return err
		}
		if err := k.Ctx.Err(); err != nil {
			return err
		}
		if record.Offset >= b.info.Next { // appended since, perhaps by the reader of the output
			return nil
		}
		if isNext != nil && !isNext(&record) {
			return errNotNext
		}
		if err := k.printer.Emit(&record); err != nil {
			k.outputErr = err
			return err
		}
		k.left--
		k.printed++
		k.undeliveredBytes += len(record.Body)
		if err := k.pass(b, record.Offset+1); err != nil {
			return err
		}
	}
	return nil
}

// pass notes that all of a queue below an offset has been printed, and commits if it is time to.
func (k *consumer) pass(b *queueBacklog, next braid.Offset) error {
	b.next = max(b.next, next)
	k.undelivered[b] = true
	if max(k.printed-k.delivered, len(k.undelivered)) < commitMessages && k.undeliveredBytes < commitBytes {
		return nil
	}
	if err := k.deliver(); err != nil {
		return err
	}
	err := k.commit()
	if errors.Is(err, braid.ErrLocked) { // the holder may be waiting for more output, so a later commit makes up for this one
		return nil
	}
	return err
}

// writeOut returns once what has been printed is on the disk, or has been read from the pipe.
func (k *consumer) writeOut() error {
	if err := k.printer.Flush(); err != nil {
		return err
	}
	if k.drainer != nil {
		return k.drainer.Drain()
	}
	return k.SyncOutput()
}

// deliver writes out what has been printed, and so makes it ready to be committed.
func (k *consumer) deliver() error {
	if k.outputErr != nil || len(k.undelivered) == 0 {
		return k.outputErr
	}
	if err := k.writeOut(); err != nil {
		k.outputErr = err
		return err
	}
	for b := range k.undelivered {
		b.delivered = b.next
		k.uncommitted[b] = true
	}
	clear(k.undelivered)
	k.undeliveredBytes = 0
	k.delivered = k.printed
	return nil
}

// explain adds to an error how far the group has come. That makes a closed pipe a failure too, since
// what its reader has been given will come again.
func (k *consumer) explain(err error) error {
	if err == nil {
		return nil
	}
	outcome := "No message was committed."
	switch {
	case errors.Is(err, braid.ErrOutcomeUnknown):
		outcome = fmt.Sprintf(`Committed %s before that, and perhaps all that were printed; see "store groups".`,
			output.Counted(k.committed, "message"))
	case k.committed > 0:
		outcome = fmt.Sprintf("Committed %s before that; the next run goes on from there.",
			output.Counted(k.committed, "message"))
	}
	if errors.Is(err, exit.ErrOutputClosed) && !k.Has(limitFlag) {
		outcome += " To take only some messages, give --limit."
	}
	return exit.WithOutcome(err, outcome)
}

// printOldestFirst merges the queues by the times at which their messages were stored, so that a run with
// a limit cannot pass over the same queue for ever.
func (k *consumer) printOldestFirst() error {
	var waiting backlogHeap
	for b, err := range k.backlogs() {
		if err != nil {
			return err
		}
		found, err := k.peek(b)
		if err != nil {
			return err
		}
		if found {
			heap.Push(&waiting, b)
		} else if err := k.printBacklog(b, nil); err != nil { // which passes offsets that have no messages
			return err
		}
	}
	for len(waiting) > 0 && k.left > 0 {
		b := heap.Pop(&waiting).(*queueBacklog)
		err := k.printBacklog(b, func(r *braid.Record) bool {
			b.oldest = sortTime(r)
			return len(waiting) == 0 || b.before(waiting[0])
		})
		if errors.Is(err, errNotNext) {
			heap.Push(&waiting, b)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// peek finds when a backlog's first message was stored, if it has one.
func (k *consumer) peek(b *queueBacklog) (found bool, _ error) {
	for r, err := range b.queue.Read(k.Ctx, max(b.next, b.info.First), braid.Limit(1)) {
		if errors.Is(err, braid.ErrTrimmed) { // since it was listed, which printing will report
			return true, nil
		}
		b.oldest = sortTime(&r)
		return true, err
	}
	return false, nil
}

// sortTime returns the time by which a message takes its turn. One from the future was stored before the
// clock was put right, and would otherwise wait behind all that has come since.
func sortTime(r *braid.Record) time.Time {
	if r.StoredAt.After(time.Now()) {
		return time.Time{}
	}
	return r.StoredAt
}

// before orders backlogs by their first messages. Those of one batch go by their queues' names.
func (b *queueBacklog) before(other *queueBacklog) bool {
	if !b.oldest.Equal(other.oldest) {
		return b.oldest.Before(other.oldest)
	}
	return b.info.Queue < other.info.Queue
}

// A backlogHeap is a heap.Interface with the oldest first.
type backlogHeap []*queueBacklog

func (h backlogHeap) Len() int           { return len(h) }
func (h backlogHeap) Less(i, j int) bool { return h[i].before(h[j]) }
func (h backlogHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *backlogHeap) Push(b any)        { *h = append(*h, b.(*queueBacklog)) }

func (h *backlogHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// writerIdleTimeout is how long a sharedWriter stays open after its last use.
const writerIdleTimeout = 25 * time.Millisecond

// A sharedWriter opens the store for writing when consume has something to commit, and closes it as soon as consume
// pauses. So commits that follow each other closely cost one sync each, and the reader of the output can take the
// writer's lock whenever consume is waiting for it.
//
// If an application has the store, or takes it between two commits, the work goes through its admin socket.
type sharedWriter struct {
	call  *call
	dir   string
	locks *consumelock.File

	application *socket.Client // that has done the last work, or nil

	mu       sync.Mutex   // the timer closes the store from its own goroutine
	store    *braid.Store // nil while it is closed; the commit lock is held while it is not
	idle     *time.Timer
	closeErr error
}

// use runs work on the store or on the application that has it. It fails with braid.ErrLocked if another writer has
// the store, and no socket.
func (w *sharedWriter) use(work func(target) error) (err error) {
	if w.application != nil {
		if err := work(target{application: w.application}); !errors.Is(err, socket.ErrNoSocket) {
			return err
		}
	}
	w.application, err = w.call.applicationBehind(w.useStore(work))
	if w.application == nil {
		return err
	}
	return work(target{application: w.application})
}

// useStore runs work on the store, opened for writing.
func (w *sharedWriter) useStore(work func(target) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.store == nil {
		if err := refuseNode(w.dir, writeToNodeHint); err != nil {
			return err
		}
		if err := w.locks.LockCommit(w.call.Ctx); err != nil {
			return err
		}
		s, err := braid.Open(w.dir, braid.Options{Logger: w.call.Logger()})
		if err != nil {
			return errors.Join(err, w.locks.UnlockCommit())
		}
		w.store = s
		w.idle = time.AfterFunc(writerIdleTimeout, w.release)
	}
	defer w.idle.Reset(writerIdleTimeout)
	return work(target{store: w.store})
}

// release closes the store, if it is open, and keeps any failure for Close.
func (w *sharedWriter) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.store == nil {
		return
	}
	w.idle.Stop()
	w.closeErr = errors.Join(w.closeErr, w.store.Close(), w.locks.UnlockCommit())
	w.store = nil
}

// Close closes the store and the lock file.
func (w *sharedWriter) Close() error {
	w.release()
	return errors.Join(w.closeErr, w.locks.Close())
}

// withSharedWriter runs work with the cursors that the flags select locked. It opens the store for writing once
// beforehand, which releases the scheduled messages that are due, and refuses the command before it has printed
// anything if an application without a socket has the store.
func (c *call) withSharedWriter(work func(*sharedWriter) error) error {
	dir, err := c.existingDir()
	if err != nil {
		return err
	}
	locks, err := consumelock.Open(dir)
	if err != nil {
		return err
	}
	w := &sharedWriter{call: c, dir: dir, locks: locks}
	if err := locks.LockCursors(c.Ctx, groupFlag.Of(c), topicFlag.Of(c), queueFlag.Of(c)); err != nil {
		return closeStore(w, err)
	}
	if err := w.use(c.prepareToConsume); err != nil {
		return closeStore(w, err)
	}
	return closeStore(w, work(w))
}

// prepareToConsume comes before the reading. On a cluster's node, its query also brings the files up to date.
func (c *call) prepareToConsume(t target) error {
	if t.application != nil {
		if _, err := perform(c, t, ops.ReleaseDue{}); err != nil {
			return err
		}
	}
	return c.checkExists(t)
}

// commit moves the cursors past all that has been delivered. It fails with braid.ErrLocked, and can be called
// again, if another writer has the store.
func (k *consumer) commit() error {
	maps.DeleteFunc(k.uncommitted, func(b *queueBacklog, _ bool) bool { return b.abandoned })
	for part := range slices.Chunk(slices.Collect(maps.Keys(k.uncommitted)), ops.MaxAdvances) {
		if err := k.writer.use(func(t target) error { return k.advance(t, part) }); err != nil {
			return fmt.Errorf("commit the cursors: %w", err)
		}
	}
	k.committed = k.delivered
	return nil
}

// advance commits some cursors. An interrupt lets it finish, so that what has been delivered does not come again.
func (k *consumer) advance(t target, backlogs []*queueBacklog) error {
	op := ops.AdvanceCursors{Group: groupFlag.Of(k.call), Topic: topicFlag.Of(k.call)}
	for _, b := range backlogs {
		op.Advances = append(op.Advances, ops.Advance{
			Queue: b.info.Queue, From: b.stored, To: b.delivered, First: b.info.First, Next: b.info.Next,
		})
	}
	changed, err := performToEnd(k.call, t, op)
	if err != nil {
		return err
	}
	for _, b := range backlogs {
		b.stored = b.delivered
		delete(k.uncommitted, b)
		if slices.Contains(changed, b.info.Queue) {
			b.abandoned = true
			k.Warnf("the cursor in queue %q has been changed or deleted meanwhile, "+
				"so this run commits nothing more there", b.info.Queue)
		}
	}
	return nil
}
