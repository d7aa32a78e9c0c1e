package replica

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
)

// A logSummary describes a commit log well enough to decide whether another log contains it. Only one leader appends in
// an epoch, so two logs that share an epoch agree in it for as far as both go.
type logSummary struct {
	id      commitlog.StoreID
	epochs  []epoch
	last    recordID // zero if no record can be read
	applied AppliedIndex
}

// A recordID distinguishes a record from any that another history has at the same position.
type recordID struct {
	commitlog.Location
	kind     commitlog.Kind
	offset   commitlog.Offset
	storedAt commitlog.Stamp
	ordered  bool // it is the stub that ends each of a cluster's batches
}

func recordIDOf(r *commitlog.Record) recordID {
	return recordID{r.Location, r.Kind, r.Offset, r.StoredAt, r.Queue == commitlog.AppliedIndexQueue}
}

// add extends the summary by the log's next record.
func (s *logSummary) add(r *commitlog.Record) {
	if r.Kind.FrameOnly() {
		return
	}
	s.last = recordIDOf(r)
	if s.last.ordered {
		s.applied = AppliedIndex(r.Offset)
	}
	if r.Kind == commitlog.KindEpoch {
		s.epochs = append(s.epochs, epochOf(r))
	}
}

// label names the log's contents by the time and the end of its last record.
func (s *logSummary) label() string {
	return fmt.Sprintf("%s-%d", labelOf(time.Unix(0, int64(s.last.storedAt))), s.last.End())
}

func labelOf(t time.Time) string { return t.UTC().Format("20060102T150405.000000000Z") }

func (n *Node) openCommitLog(dir string, id commitlog.StoreID) (*commitlog.Log, error) {
	return commitlog.Open(commitlog.Config{FS: n.dir.FS, Dir: dir, ID: id, MaxOpenSegments: 1, Logger: n.logger})
}

// summarizeOwnLog summarises whatever can be read of the node's commit log, even if the log is corrupt or the store is
// not open. The cleaner must not run meanwhile.
func (n *Node) summarizeOwnLog(ctx context.Context) (s logSummary, err error) {
	s.id, err = n.dir.Identify()
	if errors.Is(err, errs.NotStore) || errors.Is(err, errs.Damaged) || errors.Is(err, fs.ErrNotExist) {
		return logSummary{}, nil
	}
	if err != nil {
		return s, err
	}
	log, err := n.openCommitLog(n.dir.Log(), s.id)
	if err != nil {
		return s, err
	}
	defer log.Close()
	_, err = log.Survey(commitlog.Origin, commitlog.Visitor{
		Record: func(r *commitlog.Record) error {
			s.add(r)
			return ctx.Err()
		},
		Flaw: func(commitlog.Flaw) error { return nil },
	})
	return s, err
}

// stagedContinues reports whether the staged log is known to have every record of the node's own, except those that
// have been cleaned since. It returns false if corruption leaves that in doubt.
func (n *Node) stagedContinues(own, staged logSummary) (bool, error) {
	if own.last == (recordID{}) {
		return true, nil
	}
	lacks := func(e epoch) bool { return !slices.Contains(staged.epochs, e) }
	if own.id != staged.id || own.last.End() > staged.last.End() || slices.ContainsFunc(own.epochs, lacks) {
		return false, nil
	}
	found, err := n.stagedRecord(staged.id, own.last.Location)
	switch {
	case errors.Is(err, commitlog.ErrGone):
		// The record was the same unless the staged log had begun another epoch by then.
		next := len(own.epochs)
		return own.last.ordered && (next == len(staged.epochs) || staged.epochs[next].Position >= own.last.End()), nil
	case errors.Is(err, errs.Damaged): // The staged log is whole, so no such record starts there.
		return false, nil
	}
	return found == own.last, err
}

func (n *Node) stagedRecord(id commitlog.StoreID, at commitlog.Location) (recordID, error) {
	log, err := n.openCommitLog(n.dir.Staged(), id)
	if err != nil {
		return recordID{}, err
	}
	defer log.Close()
	var reader commitlog.Reader
	var r commitlog.Record
	err = reader.Use(log, func() error { return reader.Read(at, &r) })
	return recordIDOf(&r), err
}
