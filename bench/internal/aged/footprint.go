package aged

import (
	"errors"
	"fmt"

	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/machine"
)

const (
	// footprintCalls is how often each read is made before the footprint is measured.
	footprintCalls = 10
	// heapSlack is a growth of the heap that counts as level, however small the heap is.
	heapSlack = harness.Mebibyte
)

// A footprint is what an open store holds, and gives back when it is closed.
type footprint struct {
	HeapBytes   int64
	Descriptors int // zero if this system cannot tell
}

// A level is one figure of the footprint, in the smaller store and in the larger.
type level struct {
	label  string
	values [2]float64
	slack  float64
}

// holds reports whether the figure has grown no more than the time of a call may, or no more than its slack.
func (l level) holds(share float64) bool {
	return l.values[1]*share <= l.values[0] || l.values[1] <= l.values[0]+l.slack
}

func (s *store) closeAndMeasure() (footprint, error) {
	open := footprint{machine.LiveHeapBytes(), machine.OpenDescriptors()}
	err := s.close()
	return footprint{open.HeapBytes - machine.LiveHeapBytes(), open.Descriptors - machine.OpenDescriptors()}, err
}

// measureFootprint measures one store at a time, while the other is closed.
func measureFootprint(pair [2]*store) ([]level, error) {
	moments := []struct {
		name    string
		measure func(*store) (footprint, error)
	}{
		{"after the last ten days of writing", func(s *store) (footprint, error) { return s.Writer, nil }},
		{"after `Open`", func(s *store) (footprint, error) { return s.footprintAfter(nil) }},
		{"after the reads and a round", func(s *store) (footprint, error) {
			return s.footprintAfter(append(readCalls(), call{do: (*store).round}))
		}},
	}
	var heaps, descriptors []level
	for _, m := range moments {
		small, smallErr := m.measure(pair[0])
		large, largeErr := m.measure(pair[1])
		if err := errors.Join(smallErr, largeErr); err != nil {
			return nil, err
		}
		heaps = append(heaps, level{
			label:  "MiB of heap " + m.name,
			values: [2]float64{float64(small.HeapBytes) / harness.Mebibyte, float64(large.HeapBytes) / harness.Mebibyte},
			slack:  heapSlack / harness.Mebibyte,
		})
		if small.Descriptors > 0 {
			descriptors = append(descriptors, level{
				label: "Descriptors " + m.name, values: [2]float64{float64(small.Descriptors), float64(large.Descriptors)},
			})
		}
	}
	return append(heaps, descriptors...), nil
}

func (s *store) footprintAfter(calls []call) (footprint, error) {
	if err := s.getReady(call{}); err != nil {
		return footprint{}, err
	}
	for _, c := range calls {
		for range footprintCalls {
			if err := c.do(s); err != nil {
				return footprint{}, fmt.Errorf("%s: %w", c.name(), err)
			}
		}
	}
	return s.closeAndMeasure()
}
