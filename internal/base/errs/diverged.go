package errs

import "errors"

// Diverged is about a node whose log has turned out to have records that its cluster lacks. Package cluster
// documents it.
var Diverged = errors.New("a log has diverged from its cluster's") //nolint:revive,staticcheck // the package's name is its prefix
