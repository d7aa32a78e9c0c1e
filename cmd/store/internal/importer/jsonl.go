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

// JSONL is a source of messages as JSON, each with its offset, in any form that msgjson and
// textinput take.
type JSONL struct {
	Name     string // for errors
	Size     int64  // for progress; zero if it is not known
	Defaults msgjson.Defaults
	// Open returns the text from its start. A reader that is about to wait for input may call flush,
	// so that what has come is not held back.
	Open func(ctx context.Context, flush func() error) io.Reader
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
	for {
		e, err := entries.Next()
		at := place{file: j.Name, line: e.Line}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", j.Name, err)
		case e.Offset == nil:
			return at.wrap(errs.Invalidf(`field "offset" is missing; add it, or use "store append" to give messages new offsets`))
		case e.DedupeKey != "" || !e.DeliverAt.IsZero():
			return at.wrap(errs.Invalidf(`a message that keeps its offset can have no "dedupe_key" or "deliver_at"; leave the field out, or use "store append"`))
		}
		if err := to.put(ctx, &message{e.Message, queueID{e.Topic, e.Queue}, *e.Offset, at}); err != nil {
			return err
		}
	}
}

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
