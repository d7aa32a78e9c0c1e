package replica

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/cluster/transport"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/maintenance/snapshot"
)

// A snapshot's data is a node's commit log as of one moment, sent as a tar archive of its segments. Raft's MsgSnap
// carries only the metadata. The node that needs the data fetches it from any other node, so the same code repairs a
// corrupt store and catches up one that is behind.

// archiveEnd names the archive's last, empty file. Without it, an archive that was cut short between two segments would
// look complete.
const archiveEnd = "end"

// A snapshotRequest asks for a snapshot whose applied index is Least or more.
type snapshotRequest struct {
	Cluster uint64       `json:"cluster"`
	Least   AppliedIndex `json:"progress"`
}

// Damaged implements engine.Cluster.
func (n *Node) Damaged(cause error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.corruption == nil {
		n.corruption = cause
		n.logger.Warn("the store is damaged or differs from the leader's, so the node fetches a snapshot",
			"error", cause)
	}
	if n.member != nil {
		n.member.wakeApplier.notify()
	}
}

// repairError adds to a store's corruption the reason why no snapshot could be fetched. It returns nil if failure is
// nil.
func repairError(corruption, failure error) error {
	if failure == nil {
		return nil
	}
	return fmt.Errorf("%w; and no other node has given a snapshot: %w", corruption, failure)
}

// serveSnapshot sends the node's commit log to another node. It first waits briefly for the store to reach the
// requested applied index, and refuses if the store does not or is corrupt.
func (n *Node) serveSnapshot(ctx context.Context, r snapshotRequest, accept transport.Accept) error {
	if _, err := n.memberOf(r.Cluster); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, n.config.idleTimeout())
	defer cancel()
	var corrupt bool
	err := n.await(waiting, &n.progressed, func() bool {
		corrupt = n.corruption != nil
		return corrupt || n.appliedIndex() >= r.Least
	})
	if err != nil || corrupt {
		return fmt.Errorf("%w: node %q is behind or damaged itself", errs.Unavailable, n.config.Name)
	}
	c := n.config.Store
	c.Cluster = nil
	c.Unlock = nil
	source, err := snapshot.Take(ctx, c)
	if err != nil {
		return err
	}
	defer source.Close()
	parts, err := engine.Inspect(source.Config)
	if err != nil {
		return err
	}
	defer parts.Log.Close()
	conn, err := accept()
	if err != nil {
		return err
	}
	return writeArchive(tar.NewWriter(conn), parts.Log, source.Segments)
}

func writeArchive(w *tar.Writer, log *commitlog.Log, segments []commitlog.SegmentInfo) error {
	for i, s := range segments {
		image, err := log.Image(s, i+1 < len(segments))
		if err != nil {
			return err
		}
		if err := w.WriteHeader(&tar.Header{Name: s.String(), Size: s.Bytes, Mode: 0o600}); err != nil {
			return errors.Join(err, image.Close())
		}
		_, err = image.WriteTo(w)
		if err := errors.Join(err, image.Close()); err != nil {
			return err
		}
	}
	return errors.Join(w.WriteHeader(&tar.Header{Name: archiveEnd, Mode: 0o600}), w.Close())
}

// awaitSnapshot fetches a snapshot whose applied index is least or more, and retries until ctx ends. It is for a node
// that can do nothing without one.
//
// own is the applied index of the node's own log. A snapshot that falls short of it causes that log to be set aside,
// so such a snapshot is accepted only if no source has a better one.
func (n *Node) awaitSnapshot(
	ctx context.Context, sources []string, who identity, least, own AppliedIndex,
) error {
	const step = "fetch a snapshot"
	defer n.recordStep(step, nil)
	for {
		err := n.fetchSnapshot(ctx, sources, who, max(least, own))
		if errors.Is(err, errs.Unavailable) && own > least {
			err = n.fetchSnapshot(ctx, sources, who, least)
		}
		if err == nil || len(sources) == 0 || errors.Is(err, errs.WriteFailed) {
			return err
		}
		n.recordStep(step, err)
		if stopped := sleep(ctx, n.config.ElectionTimeout); stopped != nil {
			return errors.Join(ctx.Err(), err)
		}
	}
}

// localAppliedIndex returns the applied index of the node's commit log, whether or not the store opens.
func (n *Node) localAppliedIndex(ctx context.Context) (AppliedIndex, error) {
	if n.store != nil {
		return n.appliedIndex(), nil
	}
	own, err := n.summarizeOwnLog(ctx)
	return own.applied, err
}

// fetchSnapshot asks the sources in turn, and installs the first valid snapshot in place of the store's log, which is
// untouched until then. It holds n.snapshotMu throughout.
func (n *Node) fetchSnapshot(ctx context.Context, sources []string, who identity, least AppliedIndex) error {
	n.snapshotMu.Lock()
	defer n.snapshotMu.Unlock()
	if len(sources) == 0 {
		return fmt.Errorf("%w: the cluster has no other node", errs.Unavailable)
	}
	var failures []error
	for _, addr := range sources {
		began := time.Now()
		staged, bytes, err := n.stage(ctx, addr, snapshotRequest{who.Roster.Cluster, least})
		if err != nil {
			failures = append(failures, fmt.Errorf("from %s: %w", addr, errors.Join(err, n.dir.Unstage())))
			continue
		}
		n.snapshots++
		n.scrubbed = 0
		if err := n.install(ctx, staged); err != nil {
			return err
		}
		n.logger.Info("the node has installed a snapshot", "from", addr, "bytes", bytes, "took", time.Since(began))
		return nil
	}
	// The sources' errors are not wrapped, or a caller could mistake them for this store's.
	return fmt.Errorf("%w: %s", errs.Unavailable, errors.Join(failures...).Error())
}

// stage downloads a snapshot into the staging directory, makes it durable and checks every record. It returns a
// summary of that log. It first removes or completes an earlier snapshot that was interrupted, and fails if the source
// sends nothing for Config.Timeout.
func (n *Node) stage(ctx context.Context, addr string, r snapshotRequest) (staged logSummary, bytes int64, err error) {
	if err := n.dir.Unstage(); err != nil {
		return staged, 0, err
	}
	if err := n.dir.FS.Mkdir(n.dir.Staged()); err != nil {
		return staged, 0, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(n.config.Timeout, func() { cancel(errSilent) })
	defer silence.Stop()
	conn, err := snapshotStream.Open(ctx, n.client, addr, r)
	if err != nil {
		return staged, 0, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() }) // Nothing is written to it.
	archive := tar.NewReader(conn)
	for {
		h, err := archive.Next()
		if err != nil {
			return staged, bytes, errors.Join(err, context.Cause(ctx))
		}
		if h.Name == archiveEnd {
			silence.Stop()
			staged, err = n.checkStaged(ctx, r.Least)
			return staged, bytes, err
		}
		err = n.stageFile(h.Name, archive, func(more int) {
			bytes += int64(more)
			silence.Reset(n.config.Timeout)
		})
		if err != nil {
			return staged, bytes, errors.Join(err, context.Cause(ctx))
		}
	}
}

// stageFile writes one segment to the staging directory, and calls progress after each chunk.
func (n *Node) stageFile(name string, from io.Reader, progress func(bytes int)) error {
	if !commitlog.IsSegmentName(name) {
		return fmt.Errorf("%q is not the name of a segment", name)
	}
	return vfs.Replace(n.dir.FS, filepath.Join(n.dir.Staged(), name), func(f vfs.File) error {
		buf := make([]byte, 1<<20)
		for fileOffset := int64(0); ; {
			length, err := io.ReadFull(from, buf)
			if _, err := f.WriteAt(buf[:length], fileOffset); err != nil {
				return err
			}
			f.StartSync(fileOffset, int64(length))
			fileOffset += int64(length)
			progress(length)
			if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				return nil // If the end is premature, reading the archive's next header fails.
			}
			if err != nil {
				return err
			}
		}
	})
}

// checkStaged reads the whole staged log, and fails unless it is intact, of this store and far enough along.
func (n *Node) checkStaged(ctx context.Context, least AppliedIndex) (s logSummary, err error) {
	s.id, err = commitlog.Identify(n.dir.FS, n.dir.Staged())
	if err != nil {
		return s, err
	}
	if n.store != nil && s.id != n.store.ID() {
		return s, errors.New("it is another store")
	}
	log, err := n.openCommitLog(n.dir.Staged(), s.id)
	if err != nil {
		return s, err
	}
	defer log.Close()
	_, err = log.Replay(commitlog.Origin, commitlog.Origin, func(r *commitlog.Record) error {
		s.add(r)
		return ctx.Err()
	})
	if err == nil && s.applied < least {
		err = errors.New("it stops short")
	}
	return s, err
}
