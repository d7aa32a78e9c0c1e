package commitlog

import (
	"errors"
	"strings"
	"testing"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

// refuse makes some kinds of call fail for lack of space. A write first stores a part of its bytes.
func (r *rig) refuse(verbs ...simfs.Verb) {
	r.disk.Before = func(op simfs.Op) error {
		for _, verb := range verbs {
			if op.Verb == verb {
				return errs.NoSpace
			}
		}
		return nil
	}
}

// tryPut is put that returns the error.
func (r *rig) tryPut(body string) error {
	for {
		need, err := r.Append([]Record{message(body)})
		if !errors.Is(err, ErrNoRoom) {
			return err
		}
		if err := r.MakeRoom(r.t.Context(), need); err != nil {
			return err
		}
	}
}

func TestWriteOnAFullDiskIsUndoneOnceThereIsSpace(t *testing.T) {
	for name, verbs := range map[string][]simfs.Verb{
		"no overwriting":               {simfs.Write},
		"no overwriting or truncation": {simfs.Write, simfs.Truncate},
	} {
		for _, roll := range []bool{false, true} {
			r := newRig(t, writerConfig(1<<20, false))
			before := r.put("before")
			r.sync()
			r.refuse(verbs...)
			for range 3 {
				err := r.tryPut(strings.Repeat("x", 3*vfs.PageBytes))
				if !errors.Is(err, errs.NoSpace) || r.Err() != nil {
					t.Fatalf("%s: the append returns %v, and the log %v", name, err, r.Err())
				}
				mustCutTo(t, name+", while the disk is full", r.image(), before)
			}
			r.refuse()
			if roll {
				r.roll()
			}
			after := r.put("after")
			r.sync()
			for path, b := range r.image() {
				if strings.Contains(string(b), "xxxx") {
					t.Errorf("%s: a part of the refused batch is left in %s", name, path)
				}
			}
			mustCutTo(t, name, r.image(), before, after)
		}
	}
}

func TestWholeBatchThatCannotBeUndoneStopsTheLog(t *testing.T) {
	r := newRig(t, writerConfig(1<<20, false))
	r.put("before")
	r.refuse(simfs.Write, simfs.Truncate)
	// The write stops somewhere among the zeros, and the rest of them are in the file already.
	err := r.tryPut(strings.Repeat("\x00", 32<<10))
	if !errors.Is(err, errs.OutcomeUnknown) || !errors.Is(r.Err(), errs.WriteFailed) {
		t.Errorf("the append returns %v, and the log %v", err, r.Err())
	}
}

func TestWriteTakesTheSpaceThatWasAllocatedAhead(t *testing.T) {
	r := newRig(t, writerConfig(8<<20, false))
	first := r.put(strings.Repeat("x", 512<<10))
	must(t, r.AllocateAhead())
	// Overwriting takes new blocks, which the disk has only while little is allocated ahead.
	r.disk.Before = func(op simfs.Op) error {
		size, err := vfs.FileSize(r.disk, op.Path)
		if err == nil && op.Verb == simfs.Write && size > int64(first.End())+4*minStepBytes {
			return errs.NoSpace
		}
		return nil
	}
	second := r.put(strings.Repeat("y", 2*vfs.PageBytes))
	if ahead := r.active.allocated - r.used(); ahead < minStepBytes/2 {
		t.Errorf("only %d bytes are allocated ahead", ahead)
	}
	mustCutTo(t, "after the second attempt", r.image(), first, second)
}

func TestAppendsLeaveTheMappingOnceTheDiskWasFull(t *testing.T) {
	r := newRig(t, writerConfig(1<<20, true))
	first := r.put("first")
	r.refuse(simfs.Allocate)
	if err := r.tryPut(strings.Repeat("x", 512<<10)); !errors.Is(err, errs.NoSpace) {
		t.Fatalf("the append returns %v", err)
	}
	writes := 0
	r.disk.Before = func(op simfs.Op) error {
		if op.Verb == simfs.Write {
			writes++
		}
		return nil
	}
	second := r.put("second")
	if writes != 1 {
		t.Errorf("the append made %d calls to write", writes)
	}
	mustCutTo(t, "afterwards", r.image(), first, second)
}

// A fillingFile takes so many more blocks, and then refuses writes but not cuts, as a copy-on-write disk does.
type fillingFile struct {
	vfs.File
	blocks int
}

func (f *fillingFile) WriteAt(p []byte, at int64) (n int, _ error) {
	for ; n < len(p); f.blocks-- {
		if f.blocks == 0 {
			return n, errs.NoSpace
		}
		inBlock := min(len(p)-n, int(vfs.PageBytes-(at+int64(n))%vfs.PageBytes))
		if _, err := f.File.WriteAt(p[n:n+inBlock], at+int64(n)); err != nil {
			return n, err
		}
		n += inBlock
	}
	return n, nil
}

// The file may grow by those zeros, or a power cut may undo its cut, and the batch is then in the log.
func TestBatchThatLacksOnlyZerosIsNeverRefused(t *testing.T) {
	r := newRig(t, writerConfig(1<<20, false))
	r.put("before")
	r.sync()
	r.active.file = &fillingFile{File: r.active.file, blocks: 1}
	_, err := r.Append([]Record{message("zeros" + strings.Repeat("\x00", 5000))})
	if !errors.Is(err, errs.OutcomeUnknown) {
		t.Errorf("the append returns %v", err)
	}
}

// A racedFile has a sync finish during each of its writes.
type racedFile struct {
	vfs.File
	writer *Writer
}

func (f racedFile) WriteAt(p []byte, at int64) (int, error) {
	f.writer.durable.Store(f.writer.written.Load())
	return f.File.WriteAt(p, at)
}

// Records say how much of the log is durable, so a second encoding could differ from the bytes in the file.
func TestBatchThatLacksOnlyZerosIsNotRefusedBesideASync(t *testing.T) {
	r := newRig(t, writerConfig(1<<20, false))
	r.put("before")
	r.active.file = racedFile{File: &fillingFile{File: r.active.file, blocks: 1}, writer: r.Writer}
	_, err := r.Append([]Record{message("zeros" + strings.Repeat("\x00", 5000))})
	if !errors.Is(err, errs.OutcomeUnknown) {
		t.Errorf("the append returns %v", err)
	}
}

func TestSyncBesideAnUndosFailedSyncAcknowledgesNothing(t *testing.T) {
	r := newRig(t, writerConfig(1<<20, false))
	r.put("before")
	r.sync()
	written := r.put("waiting")
	r.disk.Before = func(simfs.Op) error { // The sync has begun, and another batch finds the disk full.
		refused := false
		r.disk.Before = func(op simfs.Op) error {
			if op.Verb == simfs.Sync || op.Verb == simfs.Write && !refused {
				refused = true
				return errs.NoSpace
			}
			return nil
		}
		if _, err := r.Append([]Record{message(strings.Repeat("x", 9000))}); !errors.Is(err, errs.WriteFailed) {
			t.Errorf("the append returns %v", err)
		}
		r.disk.Before = nil
		return nil
	}
	if err := r.Sync(t.Context(), written.End()); !errors.Is(err, errs.WriteFailed) {
		t.Errorf("the sync returns %v", err)
	}
}
