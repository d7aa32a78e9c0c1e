package crashtest

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/braidlog/braid"
)

const (
	// pipelineVariable holds a child's pipelineOrders as JSON.
	pipelineVariable = "BRAID_CRASHTEST_PIPELINE"
	// handlerWriter is the Writer of the event that a handler reports as it succeeds.
	handlerWriter = senders

	maxLead     = 8       // inputs of a lane that may wait before a sender does
	resentTail  = 2       // acknowledged sendings that a sender repeats as it starts
	totalBytes  = 4 << 10 // a total is padded, so that segments fill and die
	releaseStep = 500 * time.Microsecond
	openFor     = 500 * time.Microsecond // a transaction, so that kills find some open
)

// pipelineOrders tell a run of the pipeline where to take up.
type pipelineOrders struct {
	Dir   string
	Async bool
	Seed  uint64
	Acked [senders]int  // sendings that earlier runs have reported
	Pause time.Duration // after each new sending
}

// A pipeline is an application: senders, and a group that makes an output of each input.
type pipeline struct {
	pipelineOrders
	store  *braid.Store
	report func(event)
}

func obeyPipeline(o pipelineOrders, report func(event)) error {
	p := pipeline{pipelineOrders: o, report: report}
	report(event{Kind: entered, Phase: opening})
	var err error
	if p.store, err = braid.Open(p.Dir, braid.Options{Async: p.Async}); err != nil {
		return err
	}
	report(event{Kind: entered, Phase: writing})
	ctx, ended := context.Background(), make(chan error, senders+1)
	go func() { ended <- p.consume(ctx) }()
	for sender := range senders {
		go func() { ended <- p.sendUpTo(ctx, sender, math.MaxInt) }()
	}
	return fmt.Errorf("the pipeline stopped: %w", <-ended)
}

func (p *pipeline) consume(ctx context.Context) error {
	opts := braid.GroupOptions{Workers: 4, MaxAttempts: -1, Backoff: 200 * time.Microsecond}
	return p.store.TopicPrefix(inputPrefix).Consume(ctx, pipelineGroup, opts, p.handle)
}

// handle copies an input to its lane's output, tagged with the attempt, and adds one to the lane's
// total. An attempt that fails has filled its Output too.
func (p *pipeline) handle(ctx context.Context, d *braid.Delivery) error {
	var in input
	err := json.Unmarshal(d.Body, &in)
	total, readErr := readTotal(ctx, p.store, in.Lane)
	body := make([]byte, totalBytes)
	binary.BigEndian.PutUint64(body, uint64(total+1))
	err = errors.Join(err, readErr,
		d.Output.Append(outputTopic, d.Queue, braid.Message{Body: d.Body, Tag: strconv.Itoa(d.Attempt)}),
		d.Output.Append(totalsTopic, totalsQueue, braid.Message{Key: []byte(d.Queue), Body: body}))
	switch {
	case err != nil:
		if ctx.Err() == nil {
			p.report(failureEvent(err))
		}
		return err
	case d.Attempt > in.Failures:
		p.report(event{Kind: acknowledged, Writer: handlerWriter})
		return nil
	case d.Attempt > 1:
		panic("a planned panic")
	}
	return errors.New("a planned failure")
}

func readTotal(ctx context.Context, s *braid.Store, l lane) (braid.Offset, error) {
	latest, err := s.Queue(totalsTopic, totalsQueue).Latest(ctx, []byte(l.name()))
	if err != nil || latest[0] == nil {
		return 0, err
	}
	return braid.Offset(binary.BigEndian.Uint64(latest[0].Body)), nil
}

// sendUpTo repeats one old sending and the last few, and then goes on with the one that the kill may
// have caught in flight.
func (p *pipeline) sendUpTo(ctx context.Context, sender, end int) error {
	acked := p.Acked[sender]
	if acked > 0 {
		// An aborted transaction would be prepared anew, and after a kill no run would come back to it.
		if old := drawSending(p.Seed, sender, rand.IntN(acked)); old[0].Route != aborted {
			if err := p.send(ctx, old); err != nil {
				return err
			}
		}
	}
	for n := max(acked-resentTail, 0); n < end; n++ {
		inputs := drawSending(p.Seed, sender, n)
		if err := p.send(ctx, inputs); err != nil {
			return err
		}
		if n < acked {
			continue
		}
		p.report(event{Kind: acknowledged, Writer: sender})
		time.Sleep(p.Pause)
		l := inputs[0].Lane
		info, err := p.store.Queue(l.topic(), l.name()).Info(ctx)
		if err == nil {
			err = p.awaitOutputs(ctx, l, info.Next-maxLead)
		}
		if err != nil {
			return fmt.Errorf("wait for lane %d: %w", l, err)
		}
	}
	return nil
}

func (p *pipeline) awaitOutputs(ctx context.Context, l lane, count braid.Offset) error {
	if count > 0 {
		for _, err := range p.store.Queue(outputTopic, l.name()).Follow(ctx, count-1) {
			return err
		}
	}
	return nil
}

// send makes one sending, and checks that it is a duplicate if it was acknowledged before, and none
// if it cannot have been begun.
func (p *pipeline) send(ctx context.Context, inputs []input) error {
	first := inputs[0]
	receipts, err := p.submit(ctx, inputs)
	if err != nil {
		return fmt.Errorf("send %+v: %w", first, err)
	}
	if first.Route != aborted && len(receipts) != len(inputs) {
		return violationf("%d inputs from %+v on have %d receipts", len(inputs), first, len(receipts))
	}
	for _, r := range receipts {
		if acked := p.Acked[first.Sender]; first.Sending != acked && r.Duplicate != (first.Sending < acked) {
			return violationf("after %d sendings, %+v has the receipt %+v", acked, first, r)
		}
	}
	return nil
}

func (p *pipeline) submit(ctx context.Context, inputs []input) ([]braid.Receipt, error) {
	var b braid.Batch
	now := time.Now()
	for _, in := range inputs {
		var options []braid.AppendOption
		if in.Route == direct || in.Route == scheduled {
			options = append(options, braid.DedupeKey(in.key()))
		}
		if in.Route == scheduled {
			due := now.Add(time.Duration(in.Part+1) * releaseStep)
			in.Due, options = due.UnixNano(), append(options, braid.DeliverAt(due))
		}
		body, err := json.Marshal(in)
		if err != nil {
			return nil, err
		}
		if in.Route == direct {
			r, err := p.store.Queue(in.Lane.topic(), in.Lane.name()).Append(ctx, braid.Message{Body: body}, options...)
			return []braid.Receipt{r}, err
		}
		if err := b.Append(in.Lane.topic(), in.Lane.name(), braid.Message{Body: body}, options...); err != nil {
			return nil, err
		}
	}
	switch first := inputs[0]; first.Route {
	case committed, aborted:
		return p.transact(ctx, first, &b)
	case batched:
		if err := b.SetDedupeKey(first.key()); err != nil {
			return nil, err
		}
	}
	return p.store.Write(ctx, &b)
}

func (p *pipeline) transact(ctx context.Context, first input, b *braid.Batch) ([]braid.Receipt, error) {
	err := p.store.Prepare(ctx, first.key(), b, 24*time.Hour)
	if resent := first.Sending <= p.Acked[first.Sender]; resent && errors.Is(err, braid.ErrConflict) {
		err = nil // an earlier run has left it open, or committed it
	}
	time.Sleep(openFor)
	switch {
	case err != nil:
		return nil, err
	case first.Route == aborted:
		return nil, p.store.Abort(ctx, first.key())
	}
	return p.store.Commit(ctx, first.key())
}
