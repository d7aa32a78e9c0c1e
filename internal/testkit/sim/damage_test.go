package sim

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/clock"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/maintenance/repair"
	"github.com/braidlog/braid/internal/maintenance/verify"
	"github.com/braidlog/braid/internal/testkit/decoded"
	"github.com/braidlog/braid/internal/testkit/effort"
	"github.com/braidlog/braid/internal/testkit/model"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

var flipStride = flag.Int("stride", effort.Choose(211, 23), "flip one byte in so many")

func closedAndKilled(t *testing.T, test func(t *testing.T, f *fixture, killed bool)) {
	for name, killed := range map[string]bool{"closed": false, "killed": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newFixture(t, killed), killed)
		})
	}
}

func flipped(data []byte, at int) []byte {
	data = slices.Clone(data)
	data[at] ^= 1 << (at % 8)
	return data
}

// checkCorrupt holds a store with one harmed file to the rule: the right answer, or an error that says where
// the log is damaged. It reports whether Verify found anything.
func (f *fixture) checkCorrupt(c engine.Config, path string) (noticed bool, _ error) {
	var failures int
	for _, readOnly := range []bool{true, false} {
		n, err := f.ask(c, readOnly, f.want)
		if failures += n; err != nil {
			return false, fmt.Errorf("read-only %v: %w", readOnly, err)
		}
	}
	if failures > 0 && !inLog(path) {
		return false, errors.New("damage to a view has made a query fail")
	}
	report, err := verify.Run(f.ctx, c)
	switch noticed = errors.Is(err, errs.Damaged); {
	case err != nil && !noticed:
		return false, err
	case failures > 0 && !noticed:
		return false, errors.New("queries fail, and Verify finds nothing")
	case noticed && report.LogDamaged != inLog(path):
		return false, fmt.Errorf("Verify says LogDamaged is %v: %w", report.LogDamaged, err)
	}
	return noticed, nil
}

func TestEveryByteFlipped(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	stride := *flipStride
	closedAndKilled(t, func(t *testing.T, f *fixture, killed bool) {
		flips, lastSegment := 0, slices.DeleteFunc(f.paths(), func(path string) bool { return !inLog(path) })
		for _, path := range f.paths() {
			data := f.files[path]
			// After a kill, the log ends in allocated space. A flip leaves one slot of the durable mark whole, as a
			// store into the other does.
			unvouched := len(data)
			if killed && path == lastSegment[len(lastSegment)-1] {
				unvouched = len(bytes.TrimRight(data, "\x00"))
			}
			if strings.HasSuffix(path, commitlog.DurableName) {
				unvouched = 0
			}
			for at := 0; at < len(data); at, flips = at+stride, flips+1 {
				noticed, err := f.checkCorrupt(f.with(t, path, flipped(data, at)), path)
				if err != nil || !noticed && at < unvouched {
					t.Fatalf("%s, byte %d: Verify noticed: %v; error: %v", path, at, noticed, err)
				}
			}
		}
		t.Logf("%d flips in %d files", flips, len(f.paths()))
	})
}

// harms returns what else may become of a file.
func harms(data []byte) map[string][]byte {
	half := len(data) / 2
	return map[string][]byte{
		"missing":      nil,
		"empty":        {},
		"halved":       data[:half],
		"a byte short": data[:len(data)-1],
		"zeroed":       make([]byte, len(data)),
		"half zeroed":  slices.Concat(data[:half/2], make([]byte, half), data[half/2+half:]),
	}
}

// optional reports whether a store is whole without a file.
func optional(path string) bool {
	return slices.Contains([]string{"checkpoint", clock.FileName, commitlog.DurableName}, filepath.Base(path))
}

func TestEveryFileHarmed(t *testing.T) {
	closedAndKilled(t, func(t *testing.T, f *fixture, killed bool) {
		for i, path := range f.paths() {
			if i%effort.Choose(4, 1) != 0 {
				continue
			}
			for harm, data := range harms(f.files[path]) {
				if bytes.Equal(data, f.files[path]) {
					continue
				}
				c := f.with(t, path, data)
				noticed, err := f.checkCorrupt(c, path)
				if err == nil && !noticed && !killed && (harm != "missing" || !optional(path)) {
					err = errors.New("Verify finds nothing")
				}
				if err == nil {
					_, err = f.repair(c)
				}
				if err != nil {
					t.Errorf("%s, %s: %v", path, harm, err)
				}
			}
		}
	})
}

// repair repairs a store, and checks that it then holds all but what the report lists as lost.
func (f *fixture) repair(c engine.Config) (repair.Report, error) {
	report, err := repair.Run(f.ctx, c)
	if err != nil {
		return report, fmt.Errorf("repair: %w", err)
	}
	if _, err := verify.Run(f.ctx, c); err != nil {
		return report, fmt.Errorf("after the repair: %w", err)
	}
	e, err := engine.Open(c)
	if err != nil {
		return report, err
	}
	got, err := model.Observe(f.ctx, e, &f.words)
	if err = errors.Join(err, e.Close()); err != nil {
		return report, err
	}
	want := f.want.Without(func(m *commitlog.Record) bool {
		topic, queue := m.Queue.Split()
		return slices.ContainsFunc(report.Lost, func(l repair.Loss) bool {
			return l.Topic == topic && l.Queue == queue && l.First <= m.Offset && m.Offset <= l.Last
		})
	})
	for _, l := range report.Lost { // a cursor is said again, and the rest is gone
		switch {
		case l.Topic != "":
		case l.Queue == "receipts":
			want.Receipts = got.Receipts
		case l.Queue == "scheduled":
			want.Scheduled = got.Scheduled
			delete(want.Receipts, dedupe.InQueue("t2\x00a", "1")) // so that its sender can make the loss good
		case l.Queue == "prepared":
			want.Transactions = got.Transactions
		case l.Queue == "transactions":
			delete(want.Transactions, "y")
		}
	}
	if report.Unknown { // then the list is only what could be known, and the rest has to hold together
		want = got
	}
	if failures, err := f.ask(c, false, want); err != nil || failures > 0 {
		return report, fmt.Errorf("after a repair that lost %v, %d queries fail: %w", report.Lost, failures, err)
	}
	return report, nil
}

func TestRepairLosesOneRecordOrBlockToOneFlip(t *testing.T) {
	stride := 2 * *flipStride
	closedAndKilled(t, func(t *testing.T, f *fixture, killed bool) {
		var losses int
		for _, path := range slices.DeleteFunc(f.paths(), func(path string) bool { return !inLog(path) }) {
			for at := 0; at < len(f.files[path]); at += stride {
				bad := flipped(f.files[path], at)
				c := f.with(t, path, bad)
				report, err := f.repair(c)
				if err != nil || report.Unknown && !killed {
					t.Fatalf("%s, byte %d: %+v: %v", path, at, report, err)
				}
				several := len(report.Lost) > 1 || len(report.Lost) == 1 && report.Lost[0].First != report.Lost[0].Last
				if several && !decoded.IsSorted(path) || len(report.Damage) > 1 && decoded.IsSorted(path) {
					t.Fatalf("%s, byte %d: one flip has lost %v", path, at, report.Lost)
				}
				if losses += len(report.Lost); len(report.Damage) == 0 {
					continue
				}
				d := report.Damage[0]
				aside := c.FS.(*simfs.Disk).Files()[fmt.Sprintf("%s/%s.byte-%d", report.SetAside, path[strings.LastIndex(path, "/")+1:], d.Byte)]
				if end := int(d.Byte) + len(aside); d.File != path || int(d.Byte) > at || end <= at || !bytes.Equal(aside, bad[d.Byte:end]) {
					t.Fatalf("%s, byte %d: the repair has set aside %d bytes for %v", path, at, len(aside), d)
				}
			}
		}
		if losses == 0 {
			t.Error("no flip has hit a message")
		}
	})
}

func TestRepairSurvivesACrashAtEveryStep(t *testing.T) {
	f := newFixture(t, false)
	segments := slices.DeleteFunc(f.paths(), func(path string) bool { return !inLog(path) })
	c := f.with(t, segments[0], flipped(f.files[segments[0]], 70))
	check(t, c.FS.Remove(segments[len(segments)-2]))
	check(t, c.FS.SyncDir(c.Dir+"/commitlog"))
	c.FS = c.FS.(*simfs.Disk).PowerCutKeeping(1)
	want, err := f.repair(copyOf(c))
	if check(t, err); len(want.Lost) == 0 || len(want.Damage) < 2 {
		t.Fatalf("the damage was meant to lose messages in two places: %+v", want)
	}

	first := copyOf(c)
	disk := first.FS.(*simfs.Disk)
	var steps []simfs.Op
	var crashed []*simfs.Disk
	disk.Before = func(op simfs.Op) error {
		steps, crashed = append(steps, op, op, op), append(crashed, disk.Kill(), disk.PowerCut(), disk.PowerCutKeeping(0))
		return nil
	}
	_, err = repair.Run(f.ctx, first)
	check(t, err)
	last := slices.IndexFunc(steps, func(op simfs.Op) bool { return strings.HasSuffix(op.Path, "undelivered.json") })
	for i, after := range crashed[:last+3] {
		c.FS = after
		if got, err := f.repair(c); err != nil || !slices.Equal(got.Lost, want.Lost) {
			t.Fatalf("after a crash before %s, the repair lost %v, want %v: %v", steps[i], got.Lost, want.Lost, err)
		}
	}
}
