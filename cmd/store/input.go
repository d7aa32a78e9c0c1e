package main

import (
	"context"
	"fmt"
	"io"
	"os"
)

// openInput opens a file that the user has named. One that cannot be had is the user's mistake.
func openInput(ctx context.Context, path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, &failure{exitUsage, fmt.Errorf("%s is a folder, not a file", path), "Name a file. The store's folder goes after --dir."}
	}
	var f *os.File
	opened := make(chan error, 1)
	go func() { // opening a FIFO waits for its writer
		var err error
		f, err = os.Open(path)
		opened <- err
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-opened:
		if err != nil {
			return nil, &failure{exitUsage, err, "Check the file's name and permissions."}
		}
		return f, nil
	}
}

// checkRegular refuses a path that the user has named, unless it is a plain file that can be read.
func checkRegular(ctx context.Context, path string) error {
	if info, err := os.Stat(path); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return &failure{exitUsage, fmt.Errorf("%s is not a regular file", path), "Save its bytes in a file, and name that."}
	}
	f, err := openInput(ctx, path)
	if err != nil {
		return err
	}
	return f.Close()
}

const (
	chunkBytes  = 64 << 10
	chunksAhead = 16
)

// A feed reads ahead of its consumer. That lets it do what a blocking read cannot: tell when it is
// about to wait, and stop waiting when its context ends.
type feed struct {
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

// newFeed starts to read src, and goes on until that fails or ctx ends.
func newFeed(ctx context.Context, src io.Reader) *feed {
	f := &feed{ctx: ctx, chunks: make(chan chunk, chunksAhead)}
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

func (f *feed) Read(p []byte) (int, error) {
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

func (f *feed) next() chunk {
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
