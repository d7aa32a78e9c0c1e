package replica

import (
	"testing"
	"testing/synctest"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/braidlog/braid/internal/cluster/raftlog"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

// A steppedFollower is member 1 of three, led by member 2. Nothing runs by itself, and nothing is sent.
type steppedFollower struct {
	*member
	t *testing.T
}

// Its log starts after this entry.
const firstIndex, firstTerm = 5, 2

func newSteppedFollower(t *testing.T) steppedFollower {
	c := engine.Defaults("/")
	c.FS = simfs.New(1, 256)
	n, err := newNode(Config{Store: c, Name: "a"})
	check(t, err)
	t.Cleanup(n.cancel)
	members := []Member{{ID: 1, Name: "a", Voter: true}, {ID: 2, Name: "b", Voter: true}, {ID: 3, Name: "c", Voter: true}}
	check(t, n.createLog(raftlog.Point{Index: firstIndex, Term: firstTerm}, identity{1, roster{9, firstIndex, members}}))
	log, who, err := n.openLog()
	check(t, err)
	t.Cleanup(func() { check(t, log.Close()) })
	n.member, err = n.newMember(log, who)
	check(t, err)
	f := steppedFollower{n.member, t}
	f.following = leadership{2, firstTerm}
	f.apply(firstIndex)
	check(t, f.hear(fromLeader(raftpb.MsgHeartbeat)))
	f.sent()
	return f
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fromLeader(kind raftpb.MessageType) *raftpb.Message {
	return &raftpb.Message{Type: &kind, From: new(uint64(2)), To: new(uint64(1)), Term: new(uint64(firstTerm))}
}

// hear has a message come over the leader's link.
func (f steppedFollower) hear(message *raftpb.Message) error {
	frame, err := frameOf(message)
	check(f.t, err)
	return f.handleFrame(2, received(frame))
}

// sent takes Raft's loop round until it rests, and returns the messages that would have left.
func (f steppedFollower) sent() (messages []*raftpb.Message) {
	for {
		ready, found := f.takeReady(raftlog.Vote{})
		if !found {
			return messages
		}
		messages, ready.Messages = append(messages, ready.Messages...), nil
		f.finishReady(&ready, f.roster, nil)
	}
}

func (f steppedFollower) apply(index uint64) {
	f.node.mu.Lock()
	defer f.node.mu.Unlock()
	f.applied, f.appliedTerm = index, firstTerm
	f.node.progressed.broadcast()
}

// question returns the one request for the commit index that has been sent since the last.
func (f steppedFollower) question() *raftpb.Message {
	f.t.Helper()
	messages := f.sent()
	if len(messages) != 1 || messages[0].GetType() != raftpb.MsgReadIndex {
		f.t.Fatalf("the node sends %v, want one request for the commit index", messages)
	}
	return messages[0]
}

func (f steppedFollower) answer(question *raftpb.Message, committed uint64) {
	answer := fromLeader(raftpb.MsgReadIndexResp)
	answer.Index, answer.Entries = &committed, question.GetEntries()
	check(f.t, f.hear(answer))
}

// barrier starts one, and returns a function that reports whether it has passed.
func (f steppedFollower) barrier() (passed func() bool) {
	result := make(chan error, 1)
	go func() { result <- f.node.Barrier(f.t.Context()) }()
	synctest.Wait()
	return func() bool {
		if synctest.Wait(); len(result) == 0 {
			return false
		}
		check(f.t, <-result)
		return true
	}
}

// The leader may have answered a round, and acknowledged another write, before a read begins. So that answer says
// nothing to the read, though it arrives later.
func TestAReadDoesNotJoinARoundThatIsUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newSteppedFollower(t)
		early := f.barrier()
		first := f.question()
		late := f.barrier()

		f.answer(first, firstIndex)
		second := f.question()
		if !early() || late() {
			t.Fatal("the first answer has to pass the read that began before it was asked for, and no other")
		}
		f.answer(first, firstIndex) // again, as when a question has been repeated
		if f.sent(); late() {
			t.Fatal("the late read has passed on a repeat of the first answer")
		}
		f.answer(second, firstIndex+1)
		if f.sent(); late() {
			t.Fatal("the late read has passed before what was committed is applied")
		}
		if f.apply(firstIndex + 1); !late() {
			t.Fatal("the late read still waits")
		}
	})
}
