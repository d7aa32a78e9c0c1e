package engine

import (
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view/settings"
)

// compressed returns a command's records with their bodies as their topics want them stored, or nil if
// they are so already. It runs outside the append lock, so writers compress side by side.
func (e *Engine) compressed(records []commitlog.Record) (changed []commitlog.Record, _ error) {
	current := e.views.Load().Settings
	for i := range records {
		r := &records[i]
		if r.Kind != commitlog.KindMessage || current.For(r.Queue, settings.CompressionType) != settings.Zstd {
			continue
		}
		frame, err := e.Codec.Compress(r.Body)
		if err != nil {
			return nil, err
		}
		if frame == nil {
			continue
		}
		if changed == nil {
			changed = append(changed, records...)
		}
		changed[i].Body, changed[i].Compressed = frame, true
	}
	return changed, nil
}
