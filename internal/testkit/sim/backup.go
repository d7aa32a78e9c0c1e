package sim

import (
	"errors"
	"fmt"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/maintenance/backup"
	"github.com/braidlog/braid/internal/maintenance/verify"
	"github.com/braidlog/braid/internal/testkit/model"
)

// backups is a directory that lies on the store's own disk, and so shares its faults.
type backups struct {
	// It is in one of these states, of which nil is no store at all: that of the last backup that was
	// seen to finish, or of any attempt since.
	states []*model.State
}

func (s *Sim) backupDir() string { return s.config.Dir + "-backup" }

// backUp checks what the last attempt has left, and makes another.
func (s *Sim) backUp() error {
	b := &s.backups
	if len(b.states) == 0 {
		b.states = []*model.State{nil}
	}
	if err := s.checkBackup(); err != nil {
		return brokenIf(err, "the backup")
	}
	b.states = append(b.states, s.history.current())
	s.faults.failSyncIn = 0 // the simulated disk would not report the failure to the writer too, as Linux does
	report, err := backup.Backup(s.ctx, s.config, s.backupDir())
	if err != nil || s.faults.crash != nil {
		return err
	}
	s.Backups++
	if report.CopiedBytes < report.Bytes {
		s.Increments++
	}
	b.states = b.states[len(b.states)-1:]
	return brokenIf(s.checkBackup(), "a new backup")
}

func (s *Sim) checkBackup() error {
	c := s.config
	c.Dir = s.backupDir()
	c.ReadOnly = true
	e, err := engine.Open(c)
	if errors.Is(err, errs.NotStore) && s.backups.states[0] == nil {
		return nil
	}
	if err != nil {
		return err
	}
	got, err := model.Observe(s.ctx, e, &s.words)
	if err == nil {
		err = s.check(e, got)
	}
	if err = errors.Join(err, e.Close()); err == nil {
		_, err = verify.Run(s.ctx, c)
	}
	for _, state := range s.backups.states {
		if err != nil || state != nil && got.Diff(state) == nil {
			return err
		}
	}
	return fmt.Errorf("it is in none of its %d states: %w", len(s.backups.states), got.Diff(s.backups.states[len(s.backups.states)-1]))
}
