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

// An outline summarises a commit log well enough to decide whether another log contains it. Only one leader appends in
// an epoch, so two logs that share an epoch agree in it for as far as both go.
type outline struct {
	id       commitlog.StoreID
	epochs   []epoch
	last     recordID // zero if no record can be read
	progress AppliedIndex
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

// add extends the outline by the log's next record.
func (o *outline) add(r *commitlog.Record) {
	if r.Kind.FrameOnly() {
		return
	}
	o.last = recordIDOf(r)
	if o.last.ordered {
		o.progress = AppliedIndex(r.Offset)
	}
	if r.Kind == commitlog.KindEpoch {
		o.epochs = append(o.epochs, epochOf(r))
	}
}

// label names the log's contents by the time and the end of its last record.
func (o *outline) label() string {
	return fmt.Sprintf("%s-%d", labelOf(time.Unix(0, int64(o.last.storedAt))), o.last.End())
}

func labelOf(t time.Time) string { return t.UTC().Format("20060102T150405.000000000Z") }

func (n *Node) openCommitLog(dir string, id commitlog.StoreID) (*commitlog.Log, error) {
	return commitlog.Open(commitlog.Config{FS: n.dir.FS, Dir: dir, ID: id, MaxOpenSegments: 1, Logger: n.logger})
}

// ownOutline outlines whatever can be read of the node's commit log, even if the log is corrupt or the store is not
// open. The cleaner must not run meanwhile.
func (n *Node) ownOutline(ctx context.Context) (o outline, err error) {
	o.id, err = n.dir.Identify()
	if errors.Is(err, errs.NotStore) || errors.Is(err, errs.Damaged) || errors.Is(err, fs.ErrNotExist) {
		return outline{}, nil
	}
	if err != nil {
		return o, err
	}
	log, err := n.openCommitLog(n.dir.Log(), o.id)
	if err != nil {
		return o, err
	}
	defer log.Close()
	_, err = log.Survey(commitlog.Origin, commitlog.Visitor{
		Record: func(r *commitlog.Record) error {
			o.add(r)
			return ctx.Err()
		},
		Flaw: func(commitlog.Flaw) error { return nil },
	})
	return o, err
}

// stagedContinues reports whether the staged log is known to have every record of the node's own, except those that
// have been cleaned since. It returns false if corruption leaves that in doubt.
func (n *Node) stagedContinues(own, staged outline) (bool, error) {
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
