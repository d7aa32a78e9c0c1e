//go:build unix

package childproc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
)

// requestBacklog is how many requests a server reads ahead, so that it notices the end of its input while it starts.
const requestBacklog = 1024

// AnswerIfAsked returns at once, unless [StartServer] has started this process with that variable. Then it calls
// serve, and exits with its result. When the parent stops the server or dies, ctx ends and requests is closed.
func AnswerIfAsked[O, R, E any](
	variable string, serve func(ctx context.Context, orders O, requests <-chan R, report func(E)) error,
) {
	orders, asked, err := Orders[O](variable)
	if !asked {
		return
	}
	exitOn(err)
	ctx, cancel := context.WithCancel(context.Background())
	requests := make(chan R, requestBacklog)
	go func() {
		defer close(requests)
		defer cancel()
		exitOn(decodeEach(os.Stdin, func(r R) { requests <- r }))
	}()
	exitOn(serve(ctx, orders, requests, newReporter[E]()))
	os.Exit(0)
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// A Server is a child that also takes requests of type R, and that can be paused or asked to stop.
type Server[R, E any] struct {
	*Process[E]
	sending sync.Mutex
}

// StartServer is [Start] for a child that calls [AnswerIfAsked]. Its standard error goes to log.
func StartServer[R, E any](variable string, orders any, log *os.File, record func(E)) (*Server[R, E], error) {
	cmd, err := command(context.Background(), variable, orders)
	if err != nil {
		return nil, err
	}
	cmd.Stderr = log
	// If the parent dies while the child is paused, the system hangs up on the group that it has orphaned.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p, err := start(cmd, record)
	if err != nil {
		return nil, err
	}
	return &Server[R, E]{Process: p}, nil
}

// Send returns as soon as the child can read a request. It is safe for concurrent use. If it fails, the child has not
// received the request.
func (s *Server[R, E]) Send(request R) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	return json.NewEncoder(s.input).Encode(request)
}

// Pause sends SIGSTOP, and returns once the child has stopped running.
func (s *Server[R, E]) Pause() error {
	if err := s.cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	for {
		if _, err := syscall.Wait4(s.cmd.Process.Pid, nil, syscall.WUNTRACED, nil); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

// Resume lets a paused child run again.
func (s *Server[R, E]) Resume() error { return s.cmd.Process.Signal(syscall.SIGCONT) }

// Stop takes the place of [Process.Kill]. It ends the child's requests, and waits until it has exited and its last
// event has been recorded. It fails if the child does.
func (s *Server[R, E]) Stop() error {
	err := s.input.Close()
	<-s.exited
	if state := s.cmd.ProcessState; !state.Success() {
		err = fmt.Errorf("the child failed (%v)", state)
	}
	return errors.Join(err, s.drain())
}
