// Package hook lets the module's other public packages reach inside a braid.Store, so that what they
// need does not have to become API. Package braid sets the variables as it is initialised.
package hook

import (
	"io"

	"github.com/braidlog/braid/internal/engine"
)

// Engine returns the engine of a *braid.Store.
var Engine func(store io.Closer) *engine.Engine
