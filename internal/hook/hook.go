// Package hook lets the module's other public packages reach inside a braid.Store, so that what they
// need does not have to become API. Package braid sets the variables as it is initialised.
package hook

import (
	"io"

	"github.com/braidlog/braid/internal/engine"
)

// Engine returns the engine of a *braid.Store.
var Engine func(store io.Closer) *engine.Engine

// Store returns a *braid.Store for an engine.
var Store func(*engine.Engine) io.Closer

// Config returns what a *braid.Options comes to. This package cannot name the type.
var Config func(options any, dir string) engine.Config
