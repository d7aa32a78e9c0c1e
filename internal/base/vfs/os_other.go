//go:build !linux

package vfs

func (osFile) StartSync(_, _ int64) {}
func (osFile) WillNeed(_, _ int64)  {}

func (f osFile) Allocate(offset, length int64) error { return WriteZeros(f, offset, length) }

func (m *osMapping) Flush() error        { return syncError(m.data.Flush()) }
func (*osMapping) Populate(_, _ int64)   {}
func (*osMapping) PreferHuge(_, _ int64) {}
func (*osMapping) NoReadAhead()          {}

// Load leaves it to the fault.
func (*osMapping) Load(_, _ int64) bool { return true }

// Resident knows of no page, so records are read with ReadAt, through the store's cache.
func (*osMapping) Resident(_, _ int64) uint64 { return 0 }
