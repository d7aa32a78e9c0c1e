// Package childproc runs the calling program again as a child, mostly so that it can be killed. The child gets its
// orders as JSON in an environment variable, and reports events over a pipe, which outlives it.
//
// [Start] and [ServeIfAsked] are the two sides of a child that runs until it is killed. On Unix, a Server also takes
// requests. [RunTest] is for a test that needs a process of its own.
package childproc

import (
	"bytes"
	"context"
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

// Orders returns the orders in a variable. asked is false unless this process is a child that was started with it.
func Orders[O any](variable string) (orders O, asked bool, _ error) {
	text, asked := os.LookupEnv(variable)
	if !asked {
		return orders, false, nil
	}
	if err := json.Unmarshal([]byte(text), &orders); err != nil {
		return orders, true, fmt.Errorf("read $%s: %w", variable, err)
	}
	return orders, true, nil
}

// newReporter returns the function with which a child reports events.
func newReporter[E any]() func(E) {
	var mu sync.Mutex
	out := json.NewEncoder(os.Stdout) // unbuffered: an event is one write
	return func(e E) {
		mu.Lock()
		defer mu.Unlock()
		if err := out.Encode(e); err != nil {
			os.Exit(exitOrphaned)
		}
	}
}

// ServeIfAsked returns at once, unless [Start] has started this process with that variable. Then it
// obeys the orders, reports an error as the event that failure makes of it, and waits to be killed.
// The function that obey is given is safe for concurrent use, and returns once the event is in the pipe.
func ServeIfAsked[O, E any](variable string, obey func(orders O, report func(E)) error, failure func(error) E) {
	orders, asked, err := Orders[O](variable)
	if !asked {
		return
	}
	report := newReporter[E]()
	go func() {
		if err != nil {
			report(failure(err))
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
	input    io.WriteCloser
	stderr   bytes.Buffer // unless the command has its own
	childEnd *os.File     // the child's end of the pipe, which the parent keeps too

	exited, broken chan struct{}
	listened       chan error
}

// command returns the command that runs this program again with orders.
func command(ctx context.Context, variable string, orders any, args ...string) (*exec.Cmd, error) {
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
	cmd := exec.CommandContext(ctx, self, args...)
	// The race detector sets the status only on exit, which a child that is killed never reaches.
	cmd.Env = append(os.Environ(), variable+"="+string(text), "GORACE=halt_on_error=1")
	return cmd, nil
}

// Start starts a child. Until [Process.Kill] returns, one goroutine gives record each event in turn.
func Start[E any](variable string, orders any, record func(E)) (*Process[E], error) {
	cmd, err := command(context.Background(), variable, orders)
	if err != nil {
		return nil, err
	}
	return start(cmd, record)
}

func start[E any](cmd *exec.Cmd, record func(E)) (*Process[E], error) {
	events, childEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &Process[E]{
		cmd: cmd, childEnd: childEnd,
		exited: make(chan struct{}), broken: make(chan struct{}), listened: make(chan error, 1),
	}
	cmd.Stdout = childEnd
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	p.input, err = cmd.StdinPipe()
	if err != nil {
		return nil, errors.Join(err, events.Close(), childEnd.Close())
	}
	if err := p.cmd.Start(); err != nil {
		return nil, errors.Join(err, events.Close(), childEnd.Close())
	}
	breakOff := sync.OnceFunc(func() { close(p.broken) })
	go func() {
		defer breakOff()
		_ = p.cmd.Wait() // Whoever ends the child looks at its status.
		close(p.exited)
	}()
	go func() {
		defer breakOff()
		p.listened <- errors.Join(decodeEach(events, record), events.Close())
	}()
	return p, nil
}

// decodeEach gives visit each JSON value in a pipe, until that ends.
func decodeEach[T any](pipe io.Reader, visit func(T)) error {
	in := json.NewDecoder(pipe)
	for {
		var value T
		switch err := in.Decode(&value); {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF): // A kill may tear the last.
			return nil
		case err != nil:
			return fmt.Errorf("read the pipe between parent and child: %w", err)
		}
		visit(value)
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
	return errors.Join(err, p.drain())
}

// drain waits until the last event of a child that has exited has been recorded.
func (p *Process[E]) drain() error {
	err := p.childEnd.Close()
	return errors.Join(err, <-p.listened)
}
