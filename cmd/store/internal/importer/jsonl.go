package importer

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/cmd/store/internal/textinput"
	"github.com/braidlog/braid/internal/base/errs"
)

// errLateExport refuses an export that comes once the store's background steps have started. The scheduler could then
// release a message into a queue just before an imported retirement, which would kill the message.
var errLateExport = errs.Invalidf("an export cannot follow other messages; import it by itself")

// JSONL is a source of messages as JSON, each with its offset, in any form that msgjson and
// textinput take. It may be an export, which has the rest of a store too: see export.go.
type JSONL struct {
	Name     string // for errors
	Size     int64  // for progress; zero if it is not known
	Defaults msgjson.Defaults
	// Open returns the text from its start. A reader that is about to wait for input may call flush,
	// so that what has come is not held back.
	Open func(ctx context.Context, flush func() error) io.Reader
	// NoExport, if set, is called as soon as the text turns out not to start as an export does. Until then, and
	// throughout an export, the store must run no background step.
	NoExport func()
}

func (j JSONL) feed(ctx context.Context, to *sink) error {
	ctx, stopReading := context.WithCancel(ctx)
	defer stopReading()
	input := &meteredReader{src: j.Open(ctx, func() error { return to.flush(ctx) }), total: j.Size, to: to}
	text, err := textinput.Decode(input, textinput.Syntax)
	if err != nil {
		return fmt.Errorf("%s: %w", j.Name, err)
	}
	j.Defaults.Offsets = true
	entries := msgjson.NewReader(text, j.Defaults)
	var export *exportReader // nil outside an export
	var startsAsExport bool
	for first := true; ; first = false {
		e, err := entries.Next()
		if first {
			startsAsExport = err == nil && e.State != nil
		}
		if first && !startsAsExport && j.NoExport != nil {
			j.NoExport()
		}
		switch {
		case errors.Is(err, io.EOF) && export != nil:
			return fmt.Errorf("%s: %w", j.Name, errCutShort)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", j.Name, err)
		}
		at := location{file: j.Name, line: e.Line}
		if e.State == nil {
			err = importEntry(ctx, to, &e, at)
		} else if e.State.Kind == msgjson.KindExport && !startsAsExport {
			err = at.wrap(errLateExport)
		} else if export, err = export.take(ctx, to, &e); err != nil {
			err = at.wrap(err)
		}
		if err != nil {
			return err
		}
	}
}

// importEntry gives the sink a message, its queue's next offset, or both.
func importEntry(ctx context.Context, to *sink, e *msgjson.Entry, at location) error {
	if !e.QueueOnly {
		if err := importMessage(ctx, to, e, at); err != nil {
			return err
		}
	}
	if e.NextOffset == nil {
		return nil
	}
	if err := to.end(ctx, queueID{e.Topic, e.Queue}, *e.NextOffset); err != nil {
		return at.wrap(err)
	}
	return nil
}

func importMessage(ctx context.Context, to *sink, e *msgjson.Entry, at location) error {
	switch {
	case e.Offset == nil:
		return at.wrap(errs.Invalidf(
			`field "offset" is missing; add it, or use "store append" to give messages new offsets`))
	case e.DedupeKey != "" || !e.DeliverAt.IsZero():
		return at.wrap(errs.Invalidf(`a message that keeps its offset can have no "dedupe_key" or "deliver_at"; ` +
			`leave the field out, or use "store append"`))
	}
	return to.put(ctx, &message{e.Message, queueID{e.Topic, e.Queue}, *e.Offset, at})
}

// A meteredReader reports to the sink how much of the input has been read.
type meteredReader struct {
	src         io.Reader
	done, total int64
	to          *sink
}

func (r *meteredReader) Read(p []byte) (int, error) {
	n, err := r.src.Read(p)
	r.done += int64(n)
	r.to.progress(r.done, r.total)
	return n, err
}
