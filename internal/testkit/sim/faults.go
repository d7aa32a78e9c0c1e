package sim

import (
	"errors"
	"syscall"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

// faults is what is about to go wrong with the disk.
type faults struct {
	// Each counts down the disk's calls, and strikes at the last. Zero is never.
	crashIn, failIn, failSyncIn int

	crash    *crash // that has struck during the current operation
	injected bool   // a call has been failed during it
	powerCut bool   // the kind of the next crash
	wasTight bool   // the disk has been full, so cleaning may have outrun the checkpoint
}

// A crash is the disk as it was left. The engine that it struck runs on to the end of its call, on a
// disk that no longer matters.
type crash struct {
	disk     *simfs.Disk
	powerCut bool
}

func (s *Sim) use(disk *simfs.Disk) {
	s.disk = disk
	s.config.FS = disk
	disk.Before = s.before
}

func strikes(countdown *int) bool {
	if *countdown == 0 {
		return false
	}
	*countdown--
	return *countdown == 0
}

func (s *Sim) before(op simfs.Op) error {
	f := &s.faults
	isSync := op.Verb == simfs.Sync || op.Verb == simfs.SyncDir
	switch {
	case f.crash != nil:
	case strikes(&f.crashIn):
		s.record("  crash before %s", op)
		s.crashNow()
	case isSync && strikes(&f.failSyncIn), !isSync && strikes(&f.failIn):
		s.record("  fail %s", op)
		f.injected = true
		if isSync {
			s.FailedSyncs++
		} else {
			s.FailedCalls++
		}
		return syscall.EIO
	}
	return nil
}

func (s *Sim) crashNow() {
	f := &s.faults
	f.crashIn = 0
	if s.config.Async {
		s.AsyncCrashes++
	}
	if f.powerCut {
		s.PowerCuts++
		f.crash = &crash{s.disk.PowerCut(), true}
	} else {
		s.Kills++
		f.crash = &crash{s.disk.Kill(), false}
	}
	s.record("  power cut: %v", f.powerCut)
	f.powerCut = !s.oneIn(3)
}

// armFaults sets up trouble for one of the next operations, now and then.
func (s *Sim) armFaults() {
	if s.disk == nil {
		return
	}
	f := &s.faults
	soon := func() int { return 1 + s.random.IntN(pick(s.random, 4, 30, 120)) }
	switch n := s.random.IntN(100); {
	case n < 14 && f.crashIn == 0:
		f.crashIn = soon()
	case n == 14:
		f.failIn = soon()
	case n == 15:
		f.failSyncIn = 1 + s.random.IntN(12)
	case n == 16:
		s.disk.Capacity = s.disk.Used() + 1 + s.random.Int64N(1500)
		f.wasTight = true
		s.record("fill the disk")
	case n < 30:
		s.disk.Capacity = 0
	case n < 40:
		s.disk.WriteBack()
	}
}

func (s *Sim) disarm() {
	s.faults.crashIn = 0
	s.faults.failIn = 0
	s.faults.failSyncIn = 0
	if s.disk != nil {
		s.disk.Capacity = 0
	}
}

// excused reports whether a fault accounts for an error.
func (s *Sim) excused(err error) bool {
	switch {
	case errors.Is(err, errs.Damaged):
		return false
	case errors.Is(err, errs.StoreFull) && (!s.sheds || len(s.history.current().Messages) == 0): // nothing is left to drop
		return true
	case errors.Is(err, errs.NoSpace) && s.disk != nil && s.disk.Capacity != 0:
		s.NoSpace++
		return true
	}
	return s.faults.injected && errors.Is(err, syscall.EIO)
}
