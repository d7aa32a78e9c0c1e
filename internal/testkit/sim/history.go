package sim

import (
	"fmt"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/testkit/model"
)

// A history is the states that a store has been in since the last that it promised to keep. After a
// crash it has to be in one of them.
type history struct {
	steps []step
	promises
}

// promises are indexes of steps: durable <= acknowledged.
type promises struct {
	durable      int // a power cut leaves this step or a later one
	acknowledged int // and so does anything milder
}

type step struct {
	state    *model.State
	cleaning *model.Cleaning    // that led here, and may have got only part of the way
	end      commitlog.Position // of the log once the step was done, or zero if that is not known
}

func newHistory() history { return history{steps: []step{{state: model.Empty()}}} }

func (h *history) last() int             { return len(h.steps) - 1 }
func (h *history) current() *model.State { return h.steps[h.last()].state }

// attempt adds a state that a call is about to bring about.
func (h *history) attempt(s step) { h.steps = append(h.steps, s) }

// withdraw takes back the attempt of a call that says that it has changed nothing.
func (h *history) withdraw() { h.steps = h.steps[:h.last()] }

// find returns the latest step from one on that a store may be at if it is in a state.
func (h *history) find(got *model.State, from int) (int, error) {
	var nearest error
	for i, s := range slices.Backward(h.steps[from:]) {
		err := got.Diff(s.state)
		if err != nil && s.cleaning != nil && i > 0 {
			err = s.cleaning.Permits(got)
		}
		if err == nil {
			return from + i, nil
		}
		nearest = err
	}
	return 0, fmt.Errorf("the store is in none of the %d states that it may be in; against the earliest: %w", len(h.steps)-from, nearest)
}

// restartFrom forgets all but the state that a writer has recovered to, which is durable.
func (h *history) restartFrom(s *model.State) { *h = history{steps: []step{{state: s}}} }

// resumeFrom is restartFrom for an async writer that has recovered to a step, and has yet to sync that. A power cut may
// still take it back as far as the last durable one.
func (h *history) resumeFrom(s *model.State, at int) {
	h.steps = append(h.steps[:at+1], step{state: s})
	h.acknowledged = h.last()
}
