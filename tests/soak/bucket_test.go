//go:build linux

package soak

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/testkit/buckettest"
)

// A continuousBackup is "store backup --follow", and the bucket in this process that it writes to.
type continuousBackup struct {
	bucket  *buckettest.Memory
	address string
	cmd     *exec.Cmd
	ended   chan error

	peakBytes int // of the bucket
}

// startBackup starts the backup, which runs through all lives. The run fails if it ends by itself.
func (r *run) startBackup(ctx context.Context, t *testing.T) error {
	// The bucket comes to several times the store, so the heap must not be allowed to double.
	percent := debug.SetGCPercent(20)
	t.Cleanup(func() { debug.SetGCPercent(percent) })
	server := buckettest.Serve(t)
	server.Use(t)
	b := &continuousBackup{bucket: server.Memory, address: buckettest.NewAddress(), ended: make(chan error, 1)}
	// The backup takes a base after an erasure at most once in a 24th of the time to keep.
	keep := r.length / 3
	b.cmd = exec.CommandContext(ctx, r.binary, "backup", b.address, "--follow", "--keep", keep.String(), "--dir", r.dir)
	var stderr bytes.Buffer
	b.cmd.Stderr = &stderr
	b.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := b.cmd.Start(); err != nil {
		return err
	}
	go func() {
		err := b.cmd.Wait()
		if err != nil {
			r.fail(fmt.Errorf("the continuous backup: %w: %s", err, &stderr))
		}
		b.ended <- err
	}()
	r.backup = b
	return nil
}

// countRequests adds what the backup has done since the last call to the totals.
func (r *run) countRequests(context.Context, int) error {
	for _, request := range r.backup.bucket.TakeRequests() {
		switch {
		case request.Verb == buckettest.Delete:
			r.model.count(objectsDeleted)
		case request.Verb != buckettest.Put:
		case strings.Contains(request.Key, "/log/"):
			r.model.count(chunksSent)
		case strings.HasSuffix(request.Key, ".complete"):
			r.model.count(basesSent)
		}
	}
	size := 0
	for _, body := range r.backup.bucket.Objects() {
		size += len(body)
	}
	r.backup.peakBytes = max(r.backup.peakBytes, size)
	return nil
}

// stopBackup ends the backup of a closed store, once the store's status says that the backup lacks nothing.
func (r *run) stopBackup(ctx context.Context) error {
	for deadline := time.Now().Add(r.patience()); ; time.Sleep(200 * time.Millisecond) {
		stats, err := statsOf(ctx, r.dir)
		if err != nil {
			return err
		}
		if stats.Backup != nil && stats.Backup.Lag == 0 {
			break
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the continuous backup has not caught up: %+v", stats.Backup)
		}
	}
	if err := r.backup.cmd.Process.Signal(os.Interrupt); err != nil {
		return err
	}
	return errors.Join(<-r.backup.ended, r.countRequests(ctx, 0))
}

func statsOf(ctx context.Context, dir string) (braid.Stats, error) {
	s, err := braid.Open(dir, braid.Options{ReadOnly: true})
	if err != nil {
		return braid.Stats{}, err
	}
	stats, err := s.Stats(ctx)
	return stats, errors.Join(err, s.Close())
}

// auditBucket restores a store from nothing but what the continuous backup has sent, and audits it as the store itself
// was audited after its last life.
func (r *run) auditBucket(ctx context.Context) error {
	if err := r.stopBackup(ctx); err != nil {
		return err
	}
	restored := filepath.Join(r.scratch, "from-bucket")
	if _, err := r.command(ctx, restored, "restore", r.backup.address); err != nil {
		return err
	}
	if err := r.auditDrained(ctx, restored); err != nil {
		return fmt.Errorf("the store from the bucket, in %s: %w", restored, err)
	}
	r.model.count(bucketRestores)
	return nil
}
