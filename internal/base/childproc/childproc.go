// Package childproc runs the calling program again as a child that is there to be killed. The child gets
// its orders as JSON in an environment variable, and reports events over a pipe, which outlives it.
package childproc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
)

// exitOrphaned is the status of a child whose parent has gone.
const exitOrphaned = 3

// ServeIfAsked returns at once, unless [Start] has started this process with that variable. Then it
// obeys the orders, reports an error as the event that failure makes of it, and waits to be killed.
// The function that obey is given is safe for concurrent use, and returns once the event is in the pipe.
func ServeIfAsked[O, E any](variable string, obey func(orders O, report func(E)) error, failure func(error) E) {
	text, asked := os.LookupEnv(variable)
	if !asked {
		return
	}
	var mu sync.Mutex
	out := json.NewEncoder(os.Stdout) // unbuffered: an event is one write
	report := func(e E) {
		mu.Lock()
		defer mu.Unlock()
		if out.Encode(e) != nil {
			os.Exit(exitOrphaned)
		}
	}
	go func() {
		var orders O
		if err := json.Unmarshal([]byte(text), &orders); err != nil {
			report(failure(fmt.Errorf("read $%s: %w", variable, err)))
		} else if err := obey(orders, report); err != nil {
			report(failure(err))
		}
	}()
	// The parent holds the other end and writes nothing, so this waits for the kill.
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(exitOrphaned)
}

// A Process is a running child that reports events of type E, as its parent sees it.
type Process[E any] struct {
	cmd      *exec.Cmd
	stderr   bytes.Buffer
	childEnd *os.File // the child's end of the pipe, which the parent keeps too

	exited, broken chan struct{}
	listened       chan error
}

// Start starts a child. Until [Process.Kill] returns, one goroutine gives record each event in turn.
func Start[E any](variable string, orders any, record func(E)) (*Process[E], error) {
	if _, isChild := os.LookupEnv(variable); isChild { // or each child would start its own
		return nil, fmt.Errorf("the program did not obey the orders in $%s", variable)
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(orders)
	if err != nil {
		return nil, err
	}
	events, childEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &Process[E]{
		cmd: exec.Command(self), childEnd: childEnd,
		exited: make(chan struct{}), broken: make(chan struct{}), listened: make(chan error, 1),
	}
	// The race detector sets the status only on exit, and this child is never left to exit.
	p.cmd.Env = append(os.Environ(), variable+"="+string(text), "GORACE=halt_on_error=1")
	p.cmd.Stdout, p.cmd.Stderr = childEnd, &p.stderr
	if _, err := p.cmd.StdinPipe(); err != nil {
		return nil, errors.Join(err, events.Close(), childEnd.Close())
	}
	if err := p.cmd.Start(); err != nil {
		return nil, errors.Join(err, events.Close(), childEnd.Close())
	}
	breakOff := sync.OnceFunc(func() { close(p.broken) })
	go func() {
		defer breakOff()
		_ = p.cmd.Wait() // never nil; Kill looks at the status
		close(p.exited)
	}()
	go func() {
		defer breakOff()
		p.listened <- errors.Join(listen(events, record), events.Close())
	}()
	return p, nil
}

func listen[E any](events io.Reader, record func(E)) error {
	for in := json.NewDecoder(events); ; {
		var e E
		switch err := in.Decode(&e); {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF): // the kill may tear the last
			return nil
		case err != nil:
			return fmt.Errorf("read the child's reports: %w", err)
		}
		record(e)
	}
}

// Broken is closed once the child has died, or its reports cannot be read. [Process.Kill] says why.
func (p *Process[E]) Broken() <-chan struct{} { return p.broken }

// Mark puts an event of the parent's among the child's, after all that the child has reported so far.
func (p *Process[E]) Mark(e E) error { return json.NewEncoder(p.childEnd).Encode(e) }

// Kill ends the child, and waits until its last event has been recorded. It fails if something else
// had ended it.
func (p *Process[E]) Kill() error {
	killErr := p.cmd.Process.Kill()
	<-p.exited
	killedStatus := -1
	if runtime.GOOS == "windows" {
		killedStatus = 1
	}
	var err error
	if state := p.cmd.ProcessState; killErr != nil || state.ExitCode() != killedStatus {
		err = fmt.Errorf("the child died before it was killed (%v)\n%s", state, &p.stderr)
	}
	return errors.Join(err, p.childEnd.Close(), <-p.listened)
}
