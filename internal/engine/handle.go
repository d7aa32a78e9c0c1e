package engine

// A Handle gives the module's other public packages the engine of a braid.Store, which embeds one. Its methods are
// not exported, so it adds nothing to the API.
type Handle struct{ engine *Engine }

func (h *Handle) self() *Handle { return h }

// A Holder is a type that embeds a Handle.
type Holder interface{ self() *Handle }

// Of returns the engine that a holder is bound to.
func Of(h Holder) *Engine { return h.self().engine }

// Bind gives a new holder its engine.
func Bind(h Holder, e *Engine) { h.self().engine = e }
