package crashtest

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

// A process is a running child, as its parent sees it.
type process struct {
	cmd    *exec.Cmd
	stderr bytes.Buffer
	exited chan struct{}

	// The ends of the pipe of events. The parent keeps the child's end too, to mark the place among
	// the events at which the power fails.
	events, marks *os.File
}

// crashSession runs a session in a child up to a point, and kills it. Unless power is nil, it cuts
// that first.
func crashSession(ctx context.Context, o orders, at crashPoint, power powerSupply) (*journal, error) {
	p, err := startProcess(childVariable, o)
	if err != nil {
		return nil, fmt.Errorf("start the writer: %w", err)
	}
	j := &journal{session: o.Session, async: o.Async}
	due := make(chan struct{})
	trigger := sync.OnceFunc(func() { close(due) })
	listened := make(chan error, 1)
	go func() {
		defer trigger()
		listened <- p.listen(func(e event) {
			if j.record(e); at.reached(j) || j.failure != "" {
				trigger()
			}
		})
	}()

	select {
	case <-due:
		if at.wait(o.Dir); power != nil {
			err = p.cutPower(power)
		}
	case <-p.exited:
	case <-ctx.Done():
	}
	if err = errors.Join(err, p.kill(), <-listened); err == nil && j.failure != "" {
		err = fmt.Errorf("the writer failed: %s", j.failure)
	}
	return j, errors.Join(err, ctx.Err())
}

// startProcess runs this program again, with orders as JSON in an environment variable.
func startProcess(variable string, o any) (*process, error) {
	if _, isChild := os.LookupEnv(variable); isChild { // or each child would start its own
		return nil, errors.New("the program did not call RunChildIfAsked")
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	p := &process{cmd: exec.Command(self), exited: make(chan struct{})}
	if p.events, p.marks, err = os.Pipe(); err != nil {
		return nil, err
	}
	// The race detector sets the status only on exit, and this child is never left to exit.
	p.cmd.Env = append(os.Environ(), variable+"="+string(text), "GORACE=halt_on_error=1")
	p.cmd.Stdout, p.cmd.Stderr = p.marks, &p.stderr
	if _, err = p.cmd.StdinPipe(); err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, p.events.Close(), p.marks.Close())
	}
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // never nil; kill looks at the status
	}()
	return p, nil
}

// listen passes on events until the child has been killed.
func (p *process) listen(record func(event)) error {
	for in := json.NewDecoder(p.events); ; {
		var e event
		switch err := in.Decode(&e); {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF): // the kill may tear the last
			return p.events.Close()
		case err != nil:
			return errors.Join(fmt.Errorf("read the writer's reports: %w", err), p.events.Close())
		}
		record(e)
	}
}

func (p *process) cutPower(power powerSupply) error {
	if err := json.NewEncoder(p.marks).Encode(event{Kind: powerFailing}); err != nil {
		return fmt.Errorf("mark the power cut: %w", err)
	}
	return power.cut()
}

// kill ends the child, and fails if something else had.
func (p *process) kill() error {
	killErr := p.cmd.Process.Kill()
	<-p.exited
	killedStatus := -1
	if runtime.GOOS == "windows" {
		killedStatus = 1
	}
	var err error
	if state := p.cmd.ProcessState; killErr != nil || state.ExitCode() != killedStatus {
		err = fmt.Errorf("the writer died before it was killed (%v)\n%s", state, &p.stderr)
	}
	return errors.Join(err, p.marks.Close())
}
