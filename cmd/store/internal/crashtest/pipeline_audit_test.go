package crashtest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/braidlog/braid"
)

// A pipelineState is how far a pipeline that is not running has come.
type pipelineState struct {
	outputs  int64
	waiting  int64 // inputs in their queues that have no output yet
	retrying bool  // a cursor holds a failed attempt
	overdue  bool  // a scheduled input was due and not released
	prepared bool  // a transaction is open
	cutShort cutShort
}

// A cutShort has, by lane and offset, the last attempt at an input that was counted before it started and
// was then ended by a kill.
type cutShort [lanes]map[braid.Offset]int

func (c *cutShort) add(other cutShort) {
	for l, attempts := range other {
		if c[l] == nil {
			c[l] = map[braid.Offset]int{}
		}
		maps.Copy(c[l], attempts)
	}
}

// inspectPipeline checks what holds at every moment: in each lane, the cursor, the number of outputs
// and the total agree. It opens the store read-only, which leaves recovery to the next run.
func inspectPipeline(ctx context.Context, dir string, stoppedAt time.Time) (state pipelineState, err error) {
	s, err := braid.Open(dir, braid.Options{ReadOnly: true})
	if err != nil {
		return state, fmt.Errorf("open: %w", err)
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	for l := range lane(lanes) {
		cursor, cursorErr := s.Queue(l.topic(), l.name()).Cursor(pipelineGroup).Info(ctx)
		out, outErr := s.Queue(outputTopic, l.name()).Info(ctx)
		total, err := readTotal(ctx, s, l)
		if err = errors.Join(cursorErr, outErr, err); err != nil {
			return state, fmt.Errorf("lane %d: %w", l, err)
		}
		if max(cursor.Offset, 0) != out.Next || total != out.Next {
			return state, violationf("lane %d has %d outputs and a total of %d, with its cursor at %d", l, out.Next, total,
				cursor.Offset)
		}
		state.outputs += out.Messages
		state.waiting += cursor.Lag
		state.retrying = state.retrying || cursor.Attempts > 0
		if strings.Contains(cursor.LastError, "the process died") {
			state.cutShort[l] = map[braid.Offset]int{cursor.Offset: cursor.Attempts}
		}
	}
	next, scheduledErr := gather(s.Scheduled(ctx, "", braid.Limit(1)))
	open, err := gather(s.Transactions(ctx, "", braid.Limit(1)))
	state.overdue, state.prepared = len(next) > 0 && next[0].DeliverAt.Before(stoppedAt), len(open) > 0
	return state, errors.Join(scheduledErr, err)
}

func gather[T any](items iter.Seq2[T, error]) (all []T, err error) {
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, nil
}

// auditPipeline checks a pipeline that has finished: nothing is pending, each lane holds the inputs
// that it is owed, once, and its outputs are those in the same order.
func auditPipeline(ctx context.Context, s *braid.Store, owed [lanes]map[string]input, killed cutShort) error {
	left, scheduledErr := gather(s.Scheduled(ctx, ""))
	open, err := gather(s.Transactions(ctx, ""))
	if err = errors.Join(scheduledErr, err); err != nil {
		return err
	}
	if len(left)+len(open) > 0 {
		return violationf("%d scheduled messages and %d transactions are left", len(left), len(open))
	}
	for l := range lane(lanes) {
		inputs, inputErr := gather(s.Queue(l.topic(), l.name()).Read(ctx, 0))
		outputs, err := gather(s.Queue(outputTopic, l.name()).Read(ctx, 0))
		if err = errors.Join(inputErr, err); err == nil {
			err = auditLane(owed[l], killed[l], inputs, outputs)
		}
		if err != nil {
			return fmt.Errorf("lane %d: %w", l, err)
		}
	}
	return nil
}

func auditLane(owed map[string]input, killed map[braid.Offset]int, inputs, outputs []braid.Record) error {
	if len(inputs) != len(owed) || len(outputs) != len(owed) {
		return violationf("%d inputs were sent, %d are stored, and they have %d outputs", len(owed), len(inputs),
			len(outputs))
	}
	seen := map[string]bool{}
	var last [senders]input // that each sender put straight in the queue
	for i, r := range inputs {
		var in input
		if err := json.Unmarshal(r.Body, &in); err != nil {
			return violationf("input %d: %w", i, err)
		}
		due := in.Due
		if in.Due = 0; in != owed[in.key()] || seen[in.key()] {
			return violationf("input %d was not sent, or is there twice: %s", i, r.Body)
		}
		seen[in.key()] = true
		switch before := last[in.Sender]; {
		case r.StoredAt.UnixNano() < due:
			return violationf("input %d was released early, at %d: %s", i, r.StoredAt.UnixNano(), r.Body)
		case in.Route == scheduled:
		case in.Sending < before.Sending || in.Sending == before.Sending && in.Part < before.Part:
			return violationf("input %d, %s, follows %s", i, in.key(), before.key())
		default:
			last[in.Sender] = in
		}
		if out := outputs[i]; !bytes.Equal(out.Body, r.Body) ||
			out.Tag != strconv.Itoa(max(in.Failures, killed[r.Offset])+1) {
			return violationf("input %d is %s, and its output is %s from attempt %s", i, r.Body, out.Body, out.Tag)
		}
	}
	return nil
}
