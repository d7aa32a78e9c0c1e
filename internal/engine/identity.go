package engine

// SameStore reports whether two engines, open or closed, show one store: they have opened one directory, or are nodes
// of a cluster. A backup and what is restored from it have their source's identity, but are stores of their own.
func (e *Engine) SameStore(other *Engine) bool {
	if e == other {
		return true
	}
	nodes := e.config.Cluster != nil && other.config.Cluster != nil
	return e.ID() == other.ID() && (nodes || e.Dir() == other.Dir())
}
