package replica

import (
	"context"
	"io"
	"net"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/cluster/transport"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

// A wiredMember is member 1 of three in a synctest bubble, with its loops running. The test plays member 2.
type wiredMember struct {
	steppedFollower

	mu       sync.Mutex
	messages []*raftpb.Message // that member 2 has received
	onDisk   func(simfs.Op) error
}

func newWiredMember(t *testing.T) *wiredMember {
	w := &wiredMember{steppedFollower: newSteppedFollower(t)}
	n := w.node
	n.config.Store.Cluster = alone{n}
	n.config.Store.Dir = "/store"
	var err error
	n.store, err = openStateMachine(n.config.Store)
	check(t, err)
	n.store.applied.Index = indexThrough(firstIndex)
	n.dir.FS.(*simfs.Disk).Before = func(op simfs.Op) error {
		w.mu.Lock()
		onDisk := w.onDisk
		w.mu.Unlock()
		if onDisk == nil {
			return nil
		}
		return onDisk(op)
	}
	w.connect(2, func(message *raftpb.Message) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.messages = append(w.messages, message)
	})
	w.connect(3, func(*raftpb.Message) {})
	t.Cleanup(func() {
		n.cancel()
		w.workers.Wait()
		check(t, n.store.Close())
	})
	w.start(w.readyLoop, w.keepaliveLoop)
	return w
}

func (w *wiredMember) start(loops ...func(context.Context) error) {
	for _, loop := range loops {
		w.workers.Go(func() { w.end(loop(w.ctx)) })
	}
	synctest.Wait()
}

// connect gives the member a link whose Raft messages go to receive.
func (w *wiredMember) connect(id memberID, receive func(*raftpb.Message)) {
	near, far := net.Pipe()
	l := transport.NewLink(transport.LinkConfig{
		Connect: func(context.Context) (io.ReadWriteCloser, error) { return near, nil },
		Broken:  func(error) {}, IdleTimeout: time.Hour, Backoff: time.Hour,
	})
	w.links[id] = &link{Link: l, close: func() {}}
	w.workers.Go(func() { l.Run(w.ctx) })
	w.workers.Go(func() {
		_ = transport.Receive(w.ctx, far, time.Hour, func(f transport.Frame) error { // It ends with the link.
			if message, err := messageOf(f); err == nil && f.Kind != bundleFrame {
				receive(message)
			}
			return nil
		})
	})
}

// tell has a message come from member 2, and waits until the member has done all that it can.
func (w *wiredMember) tell(kind raftpb.MessageType, term, index uint64, entries ...*raftpb.Entry) {
	message := fromLeader(kind)
	message.Term = &term
	message.Index = &index
	message.LogTerm = new(uint64(firstTerm))
	message.Entries = entries
	check(w.t, w.hear(message))
	synctest.Wait()
}

func (w *wiredMember) step(step func()) {
	defer synctest.Wait()
	w.node.mu.Lock()
	defer w.node.mu.Unlock()
	w.withRaft(step)
}

// The log of a member that has just won ends in Raft's empty entry and the epoch.
const ledTerm, epochIndex = firstTerm + 1, firstIndex + 2

func (w *wiredMember) win() {
	w.step(w.campaign)
	w.tell(raftpb.MsgPreVoteResp, ledTerm, 0)
	w.tell(raftpb.MsgVoteResp, ledTerm, 0)
	w.tell(raftpb.MsgAppResp, ledTerm, epochIndex)
}

func encodedMessage(bytes int) []byte {
	c := command.Command{Records: []commitlog.Record{{Kind: commitlog.KindMessage, Queue: "t\x00q", Body: make([]byte, bytes)}}}
	return c.Encode()
}

func (w *wiredMember) propose(bytes int) {
	w.step(func() {
		w.proposeBundle(bundle{session: 1, serial: 1, term: ledTerm, commands: [][]byte{encodedMessage(bytes)}})
	})
}

func (w *wiredMember) setOnDisk(onDisk func(simfs.Op) error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.onDisk = onDisk
}

// holdDisk makes each change under a directory wait until the test ends. It returns a channel that the first closes.
func (w *wiredMember) holdDisk(dir string) <-chan struct{} {
	held := make(chan struct{})
	reached := sync.OnceFunc(func() { close(held) })
	w.setOnDisk(func(op simfs.Op) error {
		if strings.HasPrefix(op.Path, dir) {
			reached()
			<-w.node.ctx.Done()
		}
		return nil
	})
	return held
}

// received returns what member 2 has received since the last call.
func (w *wiredMember) received() (messages []*raftpb.Message) {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	messages, w.messages = w.messages, nil
	return messages
}

// wantIn checks how many messages of a kind member 2 receives in so many ticks.
func (w *wiredMember) wantIn(ticks, want int, kind raftpb.MessageType) {
	w.t.Helper()
	w.received()
	time.Sleep(time.Duration(ticks) * w.node.config.tick())
	got := 0
	for _, message := range w.received() {
		if message.GetType() == kind {
			got++
		}
	}
	if got < want || want == 0 && got > 0 {
		w.t.Fatalf("%d of %v in %d ticks, want %d", got, kind, ticks, want)
	}
}

const largeBytes, longStall = bundleBytes + 1, 5 * electionTicks

func TestALeaderSendsHeartbeatsWhileItSavesALargeEntry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWiredMember(t)
		w.win()
		w.start(w.tickLoop)
		held := w.holdDisk("/raft")
		w.propose(largeBytes)
		<-held
		w.wantIn(longStall, longStall, raftpb.MsgHeartbeat)
		// A disk that never answers has hung, and the others have to elect a new leader.
		time.Sleep(w.node.config.Timeout)
		w.wantIn(longStall, 0, raftpb.MsgHeartbeat)
	})
}

func TestALeaderWhoseDiskFailsFallsSilentAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWiredMember(t)
		w.win()
		w.holdDisk("/raft")
		w.propose(100)
		w.wantIn(longStall, 0, raftpb.MsgHeartbeat)
	})
	synctest.Test(t, func(t *testing.T) {
		w := newWiredMember(t)
		w.win()
		w.setOnDisk(func(op simfs.Op) error {
			if op.Verb == simfs.Write && strings.HasPrefix(op.Path, "/raft") && w.node.ctx.Err() == nil {
				return errs.NoSpace
			}
			return nil
		})
		w.propose(largeBytes)
		w.wantIn(longStall, 0, raftpb.MsgHeartbeat)
		check(t, context.Cause(w.ctx))
	})
}

func TestAFollowerAnswersHeartbeatsWhileItSavesALargeEntry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWiredMember(t)
		w.start(w.tickLoop)
		held := w.holdDisk("/raft")
		large := &raftpb.Entry{Term: new(uint64(firstTerm)), Index: new(uint64(firstIndex + 1)), Data: make([]byte, largeBytes)}
		w.tell(raftpb.MsgApp, firstTerm, firstIndex, large)
		<-held
		w.wantIn(longStall, longStall, raftpb.MsgHeartbeatResp)
		w.wantIn(1, 0, raftpb.MsgAppResp)
	})
}

func TestHeartbeatsDoNotWaitWhileALargeEntryIsCopiedOrRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWiredMember(t)
		w.win()
		// Nothing runs while the lock is held, since no goroutine has been woken yet.
		w.step(func() {
			w.proposeBundle(bundle{session: 1, serial: 1, term: ledTerm, commands: [][]byte{encodedMessage(largeBytes)}})
			w.wantIn(longStall, longStall, raftpb.MsgHeartbeat)
		})
		time.Sleep(2 * w.node.config.Timeout)
		w.step(func() {
			_, err := storage{w.log, w.member}.Entries(epochIndex+1, epochIndex+2, 0)
			check(t, err)
			w.wantIn(longStall, longStall, raftpb.MsgHeartbeat)
		})
	})
}

func TestALeaderKeepsItsTermWhileItAppliesALargeEntry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWiredMember(t)
		w.win()
		w.start(w.applyLoop)
		held := w.holdDisk("/store")
		w.propose(largeBytes)
		w.tell(raftpb.MsgAppResp, ledTerm, epochIndex+1)
		<-held
		if !w.node.mu.TryLock() {
			t.Fatal("the applier holds the lock that Raft needs")
		}
		w.node.mu.Unlock()
		w.start(w.tickLoop)
		for range 3 * w.node.config.Timeout / w.node.config.tick() { // which outlasts the keepalives
			w.wantIn(1, 1, raftpb.MsgHeartbeat)
			w.tell(raftpb.MsgHeartbeatResp, ledTerm, 0)
		}
	})
}

func TestALargeEntryIsSentOnceToAMemberThatIsBeingProbed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWiredMember(t)
		w.win()
		w.step(func() { w.raft.ReportUnreachable(2) })
		w.propose(largeBytes)
		for range 3 {
			w.tell(raftpb.MsgHeartbeatResp, ledTerm, 0)
		}
		w.tell(raftpb.MsgAppResp, ledTerm, epochIndex)
		w.tell(raftpb.MsgHeartbeatResp, ledTerm, 0)
		sent := 0
		for _, message := range w.received() {
			if hasLargeEntry(message) {
				sent++
			}
		}
		if sent != 1 {
			t.Errorf("the entry has been sent %d times", sent)
		}
	})
}

func TestAProbedMemberNeitherKeepsAHungLeaderAliveNorFillsItsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWiredMember(t)
		w.win()
		w.step(func() { w.raft.ReportUnreachable(2) })
		w.propose(largeBytes)
		w.log.Release(epochIndex + 1) // as once it is applied
		w.start(w.tickLoop)
		held := w.holdDisk("/raft")
		w.step(func() {
			w.proposeBundle(bundle{session: 1, serial: 2, term: ledTerm, commands: [][]byte{encodedMessage(100)}})
		})
		<-held
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		began := time.Now()
		var alive time.Duration
		for time.Since(began) < 2*w.node.config.Timeout {
			time.Sleep(w.node.config.tick())
			w.step(func() { w.expectStall(largeBytes) }) // as for another large write
			for _, m := range w.received() {
				if m.GetType() == raftpb.MsgHeartbeat {
					alive = time.Since(began)
					w.tell(raftpb.MsgHeartbeatResp, ledTerm, 0)
				}
			}
		}
		runtime.ReadMemStats(&after)
		if most := w.node.config.timeoutFor(largeBytes) + 2*w.node.config.tick(); alive == 0 || alive > most {
			t.Errorf("it sends heartbeats for %v, want at most %v", alive, most)
		}
		if copies := (after.TotalAlloc - before.TotalAlloc) / largeBytes; copies > 10 {
			t.Errorf("it allocates %d times the entry", copies)
		}
	})
}

func TestALargeWriteWaitsLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSteppedFollower(t).node
		for bytes, longer := range map[int]time.Duration{100: 0, 3 << 20: 3 * n.config.tick()} {
			began := time.Now()
			_, err := n.Propose(t.Context(), t.Context(), make([]byte, bytes))
			if waited := time.Since(began); err == nil || waited != n.config.Timeout+longer {
				t.Errorf("a write of %d bytes ends after %v with %v", bytes, waited, err)
			}
		}
	})
}

func TestOnlyHeartbeatsAndTheirAnswersOvertake(t *testing.T) {
	for kind := range raftpb.MessageType(len(raftpb.MessageType_name)) {
		frame, err := frameOf(fromLeader(kind))
		check(t, err)
		if frame.Urgent != (kind == raftpb.MsgHeartbeat || kind == raftpb.MsgHeartbeatResp) {
			t.Errorf("%v: urgent is %v", kind, frame.Urgent)
		}
	}
}

func TestAForwardedCommandIsNotCopied(t *testing.T) {
	large := encodedMessage(largeBytes)
	frame := (&bundle{commands: [][]byte{large}}).forwarded()
	if cap(frame.Payload) > 1024 || &frame.Tail[0] != &large[0] {
		t.Errorf("the frame has %d bytes of its own", cap(frame.Payload))
	}
}
