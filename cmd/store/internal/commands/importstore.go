package commands

import (
	"fmt"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/engine"
)

// An importOpener opens the store for an import. While it is paused, the store runs no background step: nothing is
// released, compacted or expired, at Close either. An export needs that to come back as it was.
type importOpener struct {
	call   *call
	paused bool
	store  *braid.Store // nil until it is open
}

func (o *importOpener) open() (_ *braid.Store, err error) {
	dir, err := o.call.dir()
	if err != nil {
		return nil, err
	}
	o.store, err = o.call.openToWrite(dir, func() (*braid.Store, error) {
		e, err := engine.Open(engine.Options[braid.Transaction]{Async: true, Logger: o.call.Logger()}.Config(dir))
		if err != nil {
			return nil, fmt.Errorf("open %s: %w", dir, err)
		}
		if !o.paused {
			e.Start()
		}
		s := new(braid.Store)
		engine.Bind(s, e)
		return s, nil
	})
	return o.store, err
}

// resume starts the background steps, now or once the store is open.
func (o *importOpener) resume() {
	if o.paused && o.store != nil {
		engine.Of(o.store).Start()
	}
	o.paused = false
}
