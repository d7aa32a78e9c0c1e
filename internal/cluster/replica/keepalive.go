package replica

import (
	"context"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/braidlog/braid/internal/cluster/transport"
)

// Raft sends nothing while a Ready is being saved, or while Node.mu is held to copy an entry. With a large entry either
// can take longer than the election timeout. So around such an entry, a goroutine that needs neither the lock nor the
// disk sends keepalives: a leader's are heartbeats, and a follower's are answers to heartbeats.
//
// A keepalive has no commit index and no count of reads. So it commits nothing and confirms no read, and one that is
// out of date can only delay an election.
//
// Keepalives end after a time, because a leader whose disk has hung has to be replaced. For the same reason there are
// none while all entries are small.

// keepalives are what a member sends on each tick, until some time. They never change.
type keepalives struct {
	until  time.Time
	frames map[*link]transport.Frame
}

func (k *keepalives) areSent() bool { return k != nil && time.Now().Before(k.until) }

// expectStall starts or extends the keepalives if the member is about to copy, read or save many bytes. They last as
// long as the writer waits, and so also cover the syncs that the store's own write of those bytes slows down.
func (m *member) expectStall(bytes int) {
	if bytes <= bundleBytes {
		return
	}
	since := m.savingSince // Nothing that comes during a save may hide for longer that the disk has hung.
	if since.IsZero() {
		since = time.Now()
	}
	until := since.Add(m.node.config.timeoutFor(bytes))
	if k := m.keepalives.Load(); k == nil || until.After(k.until) {
		m.keepalives.Store(&keepalives{until, m.keepaliveFrames()})
		m.wakeKeepalives.notify()
	}
}

// inLongSave reports whether a Ready has been on its way to the disk for a tick or more. Raft sends nothing meanwhile.
func (m *member) inLongSave() bool {
	return !m.savingSince.IsZero() && time.Since(m.savingSince) >= m.node.config.tick()
}

// wouldPileUp reports whether a message answers a keepalive for a member that is being probed. For each such answer Raft
// would read that member's next entries again, and hold them until the save has ended.
func (m *member) wouldPileUp(message *raftpb.Message) bool {
	return message.GetType() == raftpb.MsgHeartbeatResp && m.keepalives.Load().areSent() && m.inLongSave() &&
		m.raft.Status().Progress[message.GetFrom()].State == tracker.StateProbe
}

// planKeepalives brings the keepalives, if there are any, in line with a new term, leader or link.
func (m *member) planKeepalives() {
	if k := m.keepalives.Load(); k != nil {
		m.keepalives.CompareAndSwap(k, &keepalives{k.until, m.keepaliveFrames()}) // A failed save ends them, unlocked.
	}
}

// keepaliveFrames returns the keepalive for each link that needs one. They name the term of the last Ready, which is
// durable.
func (m *member) keepaliveFrames() map[*link]transport.Frame {
	kind := raftpb.MsgHeartbeatResp
	if m.lead == m.id {
		kind = raftpb.MsgHeartbeat
	}
	frames := map[*link]transport.Frame{}
	for id, l := range m.links {
		if m.lead != m.id && m.lead != id {
			continue
		}
		message := &raftpb.Message{Type: &kind, From: new(uint64(m.id)), To: new(uint64(id)), Term: new(m.term)}
		if frame, err := frameOf(message); err == nil {
			frames[l] = frame
		}
	}
	return frames
}

// keepaliveLoop sends the keepalives on each tick for as long as they last. It never takes Node.mu.
func (m *member) keepaliveLoop(ctx context.Context) error {
	for {
		var nextTick <-chan time.Time
		wake := m.wakeKeepalives
		if k := m.keepalives.Load(); k.areSent() {
			for l, frame := range k.frames {
				l.Send(frame)
			}
			nextTick = time.After(m.node.config.tick())
			wake = nil
		}
		select {
		case <-nextTick:
		case <-wake:
		case <-ctx.Done():
			return nil
		}
	}
}
