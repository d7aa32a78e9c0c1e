//go:build unix

package cluster_test

import (
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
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
	cmd      *exec.Cmd
	input    io.Closer
	stopping atomic.Bool   // the test has ended it
	ended    chan struct{} // it has been reaped, and its replies have been read
	failure  error         // of its exit, once it has ended

	sending sync.Mutex
	encoder *gob.Encoder
	serial  int
	waiting sync.Map // a channel for the reply to each request, by ID
}

// start does not wait for the node to open. Requests do.
func (p *process) start() {
	p.t.Helper()
	self, err := os.Executable()
	must(p.t, err)
	description, err := json.Marshal(p.childConfig)
	must(p.t, err)
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"="+string(description)), p.log
	// If the test dies while the child is stopped, the system hangs up on the group that it has orphaned.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := cmd.StdinPipe()
	must(p.t, err)
	output, err := cmd.StdoutPipe()
	must(p.t, err)
	must(p.t, cmd.Start())
	l := &incarnation{cmd: cmd, input: input, encoder: gob.NewEncoder(input), ended: make(chan struct{})}
	p.current.Store(l)
	go func() {
		defer close(l.ended)
		l.deliver(gob.NewDecoder(output))
		l.failure = cmd.Wait()
		if !l.stopping.Load() {
			p.t.Errorf("node %s has ended by itself: %v", p.Name, l.failure)
		}
	}()
}

func (l *incarnation) deliver(replies *gob.Decoder) {
	for {
		var r reply
		if replies.Decode(&r) != nil {
			return
		}
		if waiter, found := l.waiting.LoadAndDelete(r.ID); found {
			waiter.(chan reply) <- r
		}
	}
}

// send returns as soon as the child can read a request, with a function that waits for its reply or its death.
func (p *process) send(r request) (await func() reply) {
	l, replied := p.current.Load(), make(chan reply, 1)
	l.sending.Lock()
	defer l.sending.Unlock()
	l.serial++
	r.ID = l.serial
	l.waiting.Store(r.ID, replied)
	if err := l.encoder.Encode(r); err != nil {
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
	l.stopping.Store(true)
	if err := l.cmd.Process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Error(err)
	}
	<-l.ended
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
	child := p.current.Load().cmd.Process
	must(p.t, child.Signal(syscall.SIGSTOP))
	var err error = syscall.EINTR
	for errors.Is(err, syscall.EINTR) {
		_, err = syscall.Wait4(child.Pid, nil, syscall.WUNTRACED, nil)
	}
	must(p.t, err)
}

func (p *process) resume() {
	p.t.Helper()
	must(p.t, p.current.Load().cmd.Process.Signal(syscall.SIGCONT))
}

// close has the child close its store and exit.
func (p *process) close() {
	p.t.Helper()
	l := p.current.Load()
	l.stopping.Store(true)
	must(p.t, l.input.Close())
	<-l.ended
	must(p.t, l.failure)
}
