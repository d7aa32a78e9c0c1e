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
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/maintenance/snapshot"
)

// A snapshot's data is a node's commit log, frozen as a backup's source is, and sent as a tar archive of its
// segments. The node that needs one asks for it, so it serves a damaged store as well as one that is behind.

// lastName ends the archive. Without it, one that was cut short between two segments would pass for whole.
const lastName = "end"

// A copyRequest asks for a store that has come at least so far.
type copyRequest struct {
	Cluster  uint64               `json:"cluster"`
	Progress command.AppliedIndex `json:"progress"`
}

// Damaged implements engine.Cluster.
func (n *Node) Damaged(cause error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.damage == nil {
		n.damage = cause
		n.logger.Warn("the store is damaged or differs from the leader's, so the node takes a copy from another", "error", cause)
	}
	if n.member != nil {
		n.committing.ring()
	}
}

// unmended returns why damage is still there after an attempt at a copy, or nil if that has not failed.
func unmended(damage, failure error) error {
	if failure == nil {
		return nil
	}
	return fmt.Errorf("%w; and no other node has given a copy: %w", damage, failure)
}

// giveCopy is the source's side.
func (n *Node) giveCopy(ctx context.Context, r copyRequest, accept transport.Accept) error {
	if _, err := n.memberOf(r.Cluster); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, n.config.patience())
	defer cancel()
	var damage error
	if n.await(waiting, &n.progressed, func() bool { damage = n.damage; return damage != nil || n.progress() >= r.Progress }) != nil || damage != nil {
		return fmt.Errorf("%w: node %q is behind or damaged itself", errs.Unavailable, n.config.Name)
	}
	c := n.config.Store
	c.Cluster, c.Unlock = nil, nil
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
		if err = w.WriteHeader(&tar.Header{Name: s.String(), Size: s.Bytes, Mode: 0o600}); err == nil {
			_, err = image.WriteTo(w)
		}
		if err = errors.Join(err, image.Close()); err != nil {
			return err
		}
	}
	return errors.Join(w.WriteHeader(&tar.Header{Name: lastName, Mode: 0o600}), w.Close())
}

// awaitCopy is takeCopy that goes on until ctx ends, for a node that can do nothing without one. held is how far the
// node's own log has come. A copy that falls short of that has the log set aside, so it is taken only if no source
// gives a better one.
func (n *Node) awaitCopy(ctx context.Context, sources []string, who identity, least, held command.AppliedIndex) error {
	const step = "take a copy"
	defer n.note(step, nil)
	for {
		err := n.takeCopy(ctx, sources, who, max(least, held))
		if errors.Is(err, errs.Unavailable) && held > least {
			err = n.takeCopy(ctx, sources, who, least)
		}
		if err == nil || len(sources) == 0 || errors.Is(err, errs.WriteFailed) {
			return err
		}
		n.note(step, err)
		if rest(ctx, n.config.ElectionTimeout) != nil {
			return errors.Join(ctx.Err(), err)
		}
	}
}

// held returns how far the node's commit log has come, whether or not the store opens.
func (n *Node) held(ctx context.Context) (command.AppliedIndex, error) {
	if n.store != nil {
		return n.progress(), nil
	}
	own, err := n.ownOutline(ctx)
	return own.progress, err
}

// takeCopy puts the first good copy that some nodes give in place of the store's log. Until then, that is untouched.
func (n *Node) takeCopy(ctx context.Context, sources []string, who identity, least command.AppliedIndex) error {
	n.copying.Lock()
	defer n.copying.Unlock()
	if len(sources) == 0 {
		return fmt.Errorf("%w: the cluster has no other node", errs.Unavailable)
	}
	var failures []error
	for _, addr := range sources {
		began := time.Now()
		staged, bytes, err := n.stage(ctx, addr, copyRequest{who.Roster.Cluster, least})
		if err != nil {
			failures = append(failures, fmt.Errorf("from %s: %w", addr, errors.Join(err, n.dir.Unstage())))
			continue
		}
		n.copies, n.scrubbed = n.copies+1, 0
		if err := n.install(ctx, staged); err != nil {
			return err
		}
		n.logger.Info("the node has taken a copy of the store", "from", addr, "bytes", bytes, "took", time.Since(began))
		return nil
	}
	// Whatever is wrong with a source must not be taken for this store's trouble.
	return fmt.Errorf("%w: %s", errs.Unavailable, errors.Join(failures...).Error())
}

// stage fetches a log into the directory where one is built, makes it durable and checks every record.
func (n *Node) stage(ctx context.Context, addr string, r copyRequest) (staged outline, bytes int64, err error) {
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
	conn, err := copyStream.Open(ctx, n.client, addr, r)
	if err != nil {
		return staged, 0, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() }) // only read
	archive := tar.NewReader(conn)
	for {
		h, err := archive.Next()
		if err == nil && h.Name == lastName {
			silence.Stop()
			staged, err = n.checkStaged(ctx, r.Progress)
			return staged, bytes, err
		}
		if err == nil {
			err = n.stageFile(h.Name, archive, func(more int) {
				bytes += int64(more)
				silence.Reset(n.config.Timeout)
			})
		}
		if err != nil {
			return staged, bytes, errors.Join(err, context.Cause(ctx))
		}
	}
}

func (n *Node) stageFile(name string, from io.Reader, progress func(bytes int)) error {
	if !commitlog.IsSegmentName(name) {
		return fmt.Errorf("%q is not the name of a segment", name)
	}
	return vfs.Replace(n.dir.FS, filepath.Join(n.dir.Staged(), name), func(f vfs.File) error {
		buf := make([]byte, 1<<20)
		for place := int64(0); ; {
			length, err := io.ReadFull(from, buf)
			if _, err := f.WriteAt(buf[:length], place); err != nil {
				return err
			}
			f.StartSync(place, int64(length))
			place += int64(length)
			if progress(length); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				return nil // if that is early, the archive's next header is missing
			} else if err != nil {
				return err
			}
		}
	})
}

// checkStaged reads the staged log through, and fails unless it is whole and has come far enough.
func (n *Node) checkStaged(ctx context.Context, least command.AppliedIndex) (o outline, err error) {
	o.id, err = commitlog.Identify(n.dir.FS, n.dir.Staged())
	if err != nil {
		return o, err
	}
	if n.store != nil && o.id != n.store.ID() {
		return o, errors.New("it is another store")
	}
	log, err := n.openCommitLog(n.dir.Staged(), o.id)
	if err != nil {
		return o, err
	}
	defer log.Close()
	_, err = log.Replay(commitlog.Origin, commitlog.Origin, func(r *commitlog.Record) error {
		o.add(r)
		return ctx.Err()
	})
	if err == nil && o.progress < least {
		err = errors.New("it stops short")
	}
	return o, err
}
