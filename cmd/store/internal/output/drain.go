package output

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/braidlog/braid/cmd/store/internal/exit"
)

// A Drainer is standard output when that is a pipe, for a command that has to know that its output has
// been read, and not only written.
//
// A reader takes a buffer at a time, so "head -1" may empty the pipe, and still be there for a moment
// before it drops the rest. So the last byte is held back until all before it has been read. A reader that
// comes back for that byte has worked through its buffer.
type Drainer struct {
	ctx       context.Context
	pipe      *os.File
	out       io.Writer // writes to the pipe
	unwritten []byte
}

// DrainOutput routes standard output through a drainer. It returns nil if that is not a pipe.
func (con *Console) DrainOutput(ctx context.Context) *Drainer {
	f, ok := con.dst.(*os.File)
	if !ok {
		return nil
	}
	info, err := f.Stat()
	if err != nil || info.Mode()&pipeModes == 0 {
		return nil
	}
	d := &Drainer{ctx: ctx, pipe: f, out: stdout{ctx, f}}
	con.Out.Reset(d)
	return d
}

func (d *Drainer) Write(p []byte) (int, error) {
	d.unwritten = append(d.unwritten, p...)
	if last := len(d.unwritten) - 1; last > 0 {
		if _, err := d.out.Write(d.unwritten[:last]); err != nil {
			return 0, err
		}
		d.unwritten = append(d.unwritten[:0], d.unwritten[last])
	}
	return len(p), nil
}

// Drain returns once the reader has taken all that has been written. It fails with errOutputClosed if the reader
// leaves before it has taken the last byte.
func (d *Drainer) Drain() error {
	if len(d.unwritten) == 0 {
		return nil
	}
	if err := d.awaitEmpty(); err != nil {
		return err
	}
	if _, err := d.out.Write(d.unwritten); err != nil {
		return err
	}
	d.unwritten = d.unwritten[:0]
	err := d.awaitEmpty()
	if errors.Is(err, exit.ErrOutputClosed) && wasReadToEnd(d.pipe) {
		return nil
	}
	return err
}

// awaitEmpty gives the reader as long as it takes or, after an interrupt, outputTimeout.
func (d *Drainer) awaitEmpty() error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(d.ctx))
	defer cancel()
	stop := context.AfterFunc(d.ctx, func() { time.AfterFunc(outputTimeout, cancel) })
	defer stop()
	return awaitEmptyPipe(ctx, d.pipe)
}

// Close ends the reader's input.
func (d *Drainer) Close() error { return d.pipe.Close() }
