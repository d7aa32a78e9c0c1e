//go:build unix

package cluster_test

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/braidlog/braid/internal/base/childproc"
)

// A process is a node that runs in a child of the test, and may be restarted. Any goroutine may ask it;
// the rest is for the test's own.
type process struct {
	t *testing.T
	childConfig
	log     *os.File
	current atomic.Pointer[incarnation]
}

// An incarnation is one run of a child.
type incarnation struct {
	child   *childproc.Server[request, reply]
	serial  atomic.Int64
	waiting sync.Map // a channel for the reply to each request, by ID

	ending sync.Once
	ended  chan struct{} // it has been reaped, and its replies have been read
}

// start does not wait for the node to open. Requests do.
func (p *process) start() {
	p.t.Helper()
	l := &incarnation{ended: make(chan struct{})}
	var err error
	l.child, err = childproc.StartServer[request](childVariable, p.childConfig, p.log, l.deliver)
	must(p.t, err)
	p.current.Store(l)
	go func() {
		<-l.child.Broken()
		p.end(l, l.child.Kill) // which fails the test, if the child has ended by itself
	}()
}

// end ends an incarnation in the way given, unless it has been ended already, and returns once it is gone.
func (p *process) end(l *incarnation, how func() error) {
	l.ending.Do(func() {
		defer close(l.ended)
		if err := how(); err != nil {
			p.t.Errorf("node %s: %v", p.Name, err)
		}
	})
}

func (l *incarnation) deliver(r reply) {
	if waiter, found := l.waiting.LoadAndDelete(r.ID); found {
		waiter.(chan reply) <- r
	}
}

// send returns as soon as the child can read a request, with a function that waits for its reply or its death.
func (p *process) send(r request) (await func() reply) {
	l := p.current.Load()
	r.ID = l.serial.Add(1)
	replied := make(chan reply, 1)
	l.waiting.Store(r.ID, replied)
	if err := l.child.Send(r); err != nil {
		return func() reply {
			return reply{Result: result{Verdict: unavailable, Error: "the node is down: " + err.Error()}}
		}
	}
	return func() reply {
		select {
		case answer := <-replied:
			return answer
		case <-l.ended:
		}
		if len(replied) > 0 {
			return <-replied
		}
		return reply{Result: result{Verdict: unknown, Error: "the node has died"}}
	}
}

func (p *process) ask(r request) (reply, error) {
	answer := p.send(r)()
	if err := answer.Result.err(); err != nil {
		return answer, fmt.Errorf("node %s: %w", p.Name, err)
	}
	return answer, nil
}

// kill is kill -9, and returns once the child is gone.
func (p *process) kill() {
	l := p.current.Load()
	p.end(l, l.child.Kill)
}

// wipe kills the child, and deletes its directory.
func (p *process) wipe() {
	p.t.Helper()
	p.kill()
	must(p.t, os.RemoveAll(p.Dir))
}

// pause returns once the child has stopped.
func (p *process) pause() {
	p.t.Helper()
	must(p.t, p.current.Load().child.Pause())
}

func (p *process) resume() {
	p.t.Helper()
	must(p.t, p.current.Load().child.Resume())
}

// close has the child close its store and exit.
func (p *process) close() {
	l := p.current.Load()
	p.end(l, l.child.Stop)
}
