package commitlog

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/braidlog/braid/internal/base/vfs"
)

// These tests read a log while another process recovers it.

// The sizes put the base of a removed segment in a record, between two, in a seal and in a header.
func TestReaderForgetsTheSegmentsThatRecoveryRemoves(t *testing.T) {
	c := writerConfig(400, false)
	crashed := newRig(t, c)
	torn := crashed.put("torn")
	crashed.put(strings.Repeat("B", 100))
	crashed.put(strings.Repeat("C", 200))
	im := crashed.image().flipped(Segment{}, int(torn.End())-1)
	for size := range 300 {
		for _, later := range []int{0, 1, 8} {
			disk := im.disk(t)
			following, opening := openLog(t, disk), openLog(t, disk)
			_, tail, err := replayAll(following)
			must(t, err)
			if len(following.names()) < 2 {
				t.Fatal("no segment lies past the torn tail")
			}
			r := recoverRig(t, disk, c)
			want := []Record{r.put(strings.Repeat("D", size))}
			if later > 0 {
				r.roll()
				want = append(want, r.putMany(later-1)...)
			}

			mustFollow := func(l *Log, replay func(apply func(*Record) error) (Tail, error)) {
				what := fmt.Sprintf("size %d, %d later", size, later)
				var got history
				tail, err := replay(func(record *Record) error {
					_, err := read(l, record.Location)
					return errors.Join(err, got.add(record))
				})
				if err != nil {
					t.Fatalf("%s: %v", what, err)
				}
				got.mustBe(t, what, want...)
				segments, err := l.Segments(tail.End)
				if err = errors.Join(err, l.CheckLengths(segments)); err != nil {
					t.Fatalf("%s: %v", what, err)
				}
			}
			mustFollow(following, func(apply func(*Record) error) (Tail, error) { return following.CatchUp(tail, apply) })
			mustFollow(opening, func(apply func(*Record) error) (Tail, error) { return opening.Replay(Origin, Origin, apply) })
		}
	}
}

// A meddled is a file system that calls meddle before each read of a file.
type meddled struct {
	vfs.FS
	meddle func()
}

type meddledFile struct {
	vfs.File
	meddle func()
}

func (m meddled) Open(path string, access vfs.Access) (vfs.File, error) {
	file, err := m.FS.Open(path, access)
	if err != nil {
		return nil, err
	}
	return meddledFile{file, m.meddle}, nil
}

func (f meddledFile) ReadAt(b []byte, fileOffset int64) (int, error) {
	f.meddle()
	return f.File.ReadAt(b, fileOffset)
}

// The new seal stands where the torn record was, so it seems to end the old batch.
func TestRecoveryBetweenTwoReadsOfABatch(t *testing.T) {
	c, size := writerConfig(4000, false), 3*minScanBytes
	crashed := newRig(t, c)
	torn := crashed.batch(message(strings.Repeat("A", size)), message(strings.Repeat("B", size)))[1]
	im := crashed.image().flipped(Segment{}, int(torn.End())-1)
	for moment := 1; ; moment++ {
		var written Record
		disk, reads := im.disk(t), 0
		l, err := Open(Config{Dir: testDir, ID: testID, Logger: slog.New(slog.DiscardHandler), FS: meddled{disk, func() {
			if reads++; reads == moment {
				r := recoverRig(t, disk, c)
				written = r.put(strings.Repeat("C", size))
				r.roll()
			}
		}}})
		must(t, err)
		got, tail, err := replayAll(l)
		must(t, err)
		if reads < moment {
			return
		}
		_, err = l.CatchUp(tail, got.add)
		must(t, err)
		got.mustBe(t, fmt.Sprint("recovery before read ", moment), written)
	}
}
