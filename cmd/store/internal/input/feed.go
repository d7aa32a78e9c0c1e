package input

import (
	"context"
	"io"
)

const (
	chunkBytes  = 64 << 10
	chunksAhead = 16
)

// A Feed reads ahead of its consumer. That lets it do what a blocking read cannot: report when it is
// about to wait, and stop waiting when its context ends.
type Feed struct {
	ctx    context.Context
	chunks chan chunk
	head   chunk
	// beforeWait, if it is set, is called when no input is ready. Its error is the read's.
	beforeWait func() error
}

// A chunk is the result of one read.
type chunk struct {
	data []byte
	err  error
}

// NewFeed starts to read src, and goes on until that fails or ctx ends.
func NewFeed(ctx context.Context, src io.Reader, beforeWait func() error) *Feed {
	f := &Feed{ctx: ctx, chunks: make(chan chunk, chunksAhead), beforeWait: beforeWait}
	go func() {
		buffer := make([]byte, chunkBytes)
		for {
			n, err := src.Read(buffer)
			select {
			case f.chunks <- chunk{append([]byte(nil), buffer[:n]...), err}:
			case <-ctx.Done():
				return
			}
			if err != nil {
				return
			}
		}
	}()
	return f
}

func (f *Feed) Read(p []byte) (int, error) {
	for len(f.head.data) == 0 {
		if f.head.err != nil {
			return 0, f.head.err
		}
		f.head = f.next()
	}
	n := copy(p, f.head.data)
	f.head.data = f.head.data[n:]
	return n, nil
}

func (f *Feed) next() chunk {
	if len(f.chunks) == 0 && f.beforeWait != nil {
		if err := f.beforeWait(); err != nil {
			return chunk{err: err}
		}
	}
	select {
	case c := <-f.chunks:
		// Ctrl-C ends the whole pipeline, and the end of input that it causes is not a clean one.
		if f.ctx.Err() == nil {
			return c
		}
	case <-f.ctx.Done():
	}
	return chunk{err: f.ctx.Err()}
}
