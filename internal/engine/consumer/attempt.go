package consumer

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/query"
)

// causeBytes bounds the text of a failure.
const causeBytes = 1024

// ErrPermanent is wrapped by a handler to say that no further attempt would help.
var ErrPermanent = errors.New("permanent failure")

// A failure is why an attempt has failed. It holds none of the application's values, since any method of
// those may panic.
type failure struct {
	cause     string
	permanent bool
}

// failureOf describes an error, whatever its methods do.
func failureOf(err error) *failure {
	f := &failure{cause: textOf(err)}
	ignorePanic(func() { f.permanent = errors.Is(err, ErrPermanent) })
	return f
}

// textOf returns the start of an error's or a panic's text, or its type if it cannot be printed.
func textOf(value any) string {
	text := fmt.Sprintf("a %T that panics when it is printed", value)
	ignorePanic(func() {
		if err, isError := value.(error); isError {
			text = err.Error()
		} else {
			text = fmt.Sprint(value)
		}
	})
	return strings.ToValidUTF8(text[:min(len(text), causeBytes)], "\uFFFD")
}

func ignorePanic(fn func()) {
	defer func() { _ = recover() }()
	fn()
}

// callHandler gives the handler one delivery, and returns its output or its failure. A panic is logged and becomes
// a failure, so that one bad message cannot stop the program.
func (t *turn) callHandler(d Delivery) (output *command.Command, f *failure) {
	f = &failure{cause: "panic: nil"} // which recover does not report under GODEBUG=panicnil=1
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		text := textOf(cause)
		topic, queue := t.id.Queue.Split()
		t.store.Logger().Error("a handler has panicked",
			"group", t.Group, "topic", topic, "queue", queue, "offset", t.current,
			"panic", text, "stack", string(debug.Stack()))
		f.cause = textOf("panic: " + text)
	}()
	output, err := t.Handler(query.RequireBarrier(t.ctx), d)
	if err != nil {
		return nil, failureOf(err)
	}
	return output, nil
}

// runDetached runs fn in a goroutine of its own and waits for it. It reports false if fn ended that goroutine with
// runtime.Goexit, which would otherwise have ended the worker.
func runDetached(fn func()) bool {
	returned := make(chan bool, 1)
	go func() {
		defer close(returned)
		fn()
		returned <- true
	}()
	return <-returned
}
