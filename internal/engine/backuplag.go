package engine

import (
	"fmt"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/backupstatus"
)

// maxHealthyBackupLag is the lag past which a backup that reports no failure counts as stuck or dead.
const maxHealthyBackupLag = time.Minute

// BackupStats describes a continuous backup. Package braid documents the fields.
type BackupStats struct {
	Lag         time.Duration
	Failing     bool
	LastError   string
	LastErrorAt time.Time
}

// backupStats returns nil unless a backup has left its status. It measures the lag from the log, so that grows if the
// backup's process has died.
func (e *Engine) backupStats(written commitlog.Position) (*BackupStats, error) {
	status, found, err := backupstatus.Load(e.config.FS, e.parts.Dir.Path)
	if !found {
		return nil, err
	}
	b := &BackupStats{Failing: status.Failing, LastError: status.LastError}
	if status.FailedAt != 0 {
		b.LastErrorAt = status.FailedAt.Time().Std()
	}
	if end, err := e.Log.BeforeSeal(written); err == nil && end <= status.SentTo {
		return b, nil
	}
	// If the first record that was not sent cannot be read, the last that was stands in for it.
	since := max(status.SentAt, e.storedAtAfter(status.SentTo))
	b.Lag = max(e.config.Now().Sub(since.Time().Std()), 0)
	return b, nil
}

// storedAtAfter returns the time of the record that follows the end of another, or else zero.
func (e *Engine) storedAtAfter(end commitlog.Position) commitlog.Stamp {
	if end < commitlog.Origin {
		return 0
	}
	for _, p := range []commitlog.Position{end, end + commitlog.SealedBytes} {
		var reader commitlog.Reader
		var r commitlog.Record
		err := reader.Use(e.Log, func() error { return reader.Read(commitlog.Location{Position: p}, &r) })
		if err == nil && !r.Kind.FrameOnly() {
			return r.StoredAt
		}
	}
	return 0
}

// health returns what is wrong with the backup, if there is one.
func (b *BackupStats) health() error {
	// A backup that has been stopped looks like one that has died, so only the operator can end the report.
	const remedy = "if it has been stopped for good, remove the file " + backupstatus.FileName
	switch {
	case b == nil:
		return nil
	case b.Failing:
		return fmt.Errorf("the backup is failing: %s; %s", b.LastError, remedy)
	case b.Lag > maxHealthyBackupLag:
		return fmt.Errorf("the backup is %v behind; %s", b.Lag.Round(time.Second), remedy)
	}
	return nil
}
