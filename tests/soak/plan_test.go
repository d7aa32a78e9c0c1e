//go:build linux

package soak

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/refmodel"
)

const (
	writers = 4
	lanes   = 16 // queues of each writer in each topic

	readerGroup  = "reader"  // its cursors move in the writers' batches
	billingGroup = "billing" // the consumer group
	maxAttempts  = 3
	brokenTag    = "broken" // of an order that fails for good; other tags count the attempts that fail
)

type topic int

const (
	events      topic = iota // compressed, and trimmed by retention
	profiles                 // compacted
	notes                    // deleted in every way
	orders                   // consumed by the group, and followed as a topic
	invoices                 // the group's output; this and the rest are followed queue by queue
	deadLetters              // what the group gave up on
	reminders                // scheduled
	topics
)

func (t topic) String() string {
	return [topics]string{"events", "profiles", "notes", "orders", "invoices", "dead-letters", "reminders"}[t]
}

func (t topic) followed() bool { return t >= orders }

// deferred says that a message arrives some time after the step that causes it.
func (t topic) deferred() bool { return t > orders }

// A place is a queue.
type place struct {
	Topic        topic
	Writer, Lane int
}

func (p place) name() string   { return fmt.Sprintf("%d-%d", p.Writer, p.Lane) }
func (p place) String() string { return p.Topic.String() + "/" + p.name() }

func (p place) in(t topic) place { return place{t, p.Writer, p.Lane} }

func (p place) queueName() refmodel.QueueName {
	return refmodel.QueueName{Topic: p.Topic.String(), Queue: p.name()}
}

func (p place) queue(s *braid.Store) *braid.Queue { return p.queueName().In(s) }

// placesOf lists the queues of one writer, and allPlaces those of all.
func placesOf(writer int) (list []place) {
	for t := range topics {
		for lane := range lanes {
			list = append(list, place{t, writer, lane})
		}
	}
	return list
}

var allPlaces, placeNamed = func() (list []place, named map[string]place) {
	named = map[string]place{}
	for w := range writers {
		for _, p := range placesOf(w) {
			list = append(list, p)
			named[p.String()] = p
		}
	}
	return list, named
}()

// An action is what a step does. Its text names it in the totals.
type action string

const (
	appendOne       action = "single appends"
	appendDeduped   action = "appends with a dedupe key"
	writeBatch      action = "batches"
	writeDeduped    action = "batches with a dedupe key"
	commitBatch     action = "committed transactions"
	abortBatch      action = "aborted transactions"
	schedule        action = "schedules"
	cancelScheduled action = "cancellations"
	deleteBefore    action = "trims"
	deleteAt        action = "deletions by offset"
	deleteKey       action = "deletions by key"
	deleteLookupKey action = "deletions by lookup key"
	deleteInBatch   action = "batches with a deletion"
	deleteQueue     action = "deletions of a queue"
)

// actions holds each as often as it is to be drawn.
var actions = []action{
	appendOne, appendOne, appendOne, appendOne, appendOne, appendDeduped, appendDeduped,
	writeBatch, writeBatch, writeBatch, writeDeduped, commitBatch, abortBatch, schedule, schedule, cancelScheduled,
	deleteBefore, deleteBefore, deleteBefore, deleteBefore, deleteAt, deleteKey, deleteLookupKey, deleteQueue,
	deleteInBatch,
}

// A posting is a message, and where it is to end up.
type posting struct {
	braid.Message
	at     place
	offset braid.Offset
	source braid.Offset // of the order, if the group makes this of one
}

// A step is one atomic act of a writer.
type step struct {
	action  action
	name    string    // unique: its dedupe key, or the name of its transaction
	sent    []posting // by the writer
	derived []posting // by the group, of the orders among those

	at     place // of a deletion or a cancellation, or of the cursor that a batch moves to the end
	offset braid.Offset
	key    string
}

// A plan is a writer's state after some steps. With the seed, it decides all that follow.
type plan struct {
	Seed    uint64
	Writer  int
	Steps   int
	Next    [topics][lanes]braid.Offset // once all that is deferred has arrived
	Cursors [lanes]braid.Offset         // of readerGroup in events
}

func (p *plan) next(at place) braid.Offset { return p.Next[at.Topic][at.Lane] }

// advance returns the next step, and takes it.
func (p *plan) advance() step {
	rng := rand.New(rand.NewPCG(p.Seed, uint64(p.Steps*writers+p.Writer)))
	s := step{action: actions[rng.IntN(len(actions))], name: fmt.Sprintf("%d/%d", p.Writer, p.Steps)}
	direct := []topic{events, events, profiles, notes, orders}
	switch s.action {
	case appendOne, appendDeduped:
		p.post(rng, &s, p.drawPlace(rng, direct...))
	case writeBatch, writeDeduped, commitBatch, abortBatch:
		before := *p
		for range 2 + rng.IntN(10) {
			p.post(rng, &s, p.drawPlace(rng, direct...))
		}
		s.at = p.drawPlace(rng, events)
		p.Cursors[s.at.Lane] = p.next(s.at)
		if s.action == abortBatch {
			*p = before
		}
	case schedule:
		p.post(rng, &s, p.drawPlace(rng, reminders))
	case cancelScheduled:
		s.at = p.drawPlace(rng, reminders)
	case deleteBefore:
		s.at = p.drawPlace(rng, notes, orders, invoices, deadLetters, reminders)
		s.offset = max(p.next(s.at)-braid.Offset(2+rng.IntN(60)), 0)
	case deleteAt:
		s.at = p.drawPlace(rng, notes)
		s.offset = max(p.next(s.at)-braid.Offset(1+rng.IntN(5)), 0)
	case deleteKey:
		s.at = p.drawPlace(rng, notes, profiles)
		s.key = drawKey(rng, s.at)
	case deleteInBatch:
		s.at = p.drawPlace(rng, notes)
		s.key = drawKey(rng, s.at)
		p.post(rng, &s, s.at)
	case deleteLookupKey:
		s.at = p.drawPlace(rng, notes)
		s.key = drawLookupKey(rng, p.Writer)
	case deleteQueue:
		s.at = place{notes, p.Writer, lanes/2 + rng.IntN(lanes/2)}
	}
	p.Steps++
	return s
}

// drawPlace favours the first two lanes, so that there are busy queues and quiet ones. None is so quiet
// that it still grows after the warm-up.
func (p *plan) drawPlace(rng *rand.Rand, among ...topic) place {
	return place{among[rng.IntN(len(among))], p.Writer, rng.IntN([]int{2, lanes}[rng.IntN(2)])}
}

func (p *plan) post(rng *rand.Rand, s *step, at place) {
	m := braid.Message{
		Key:        []byte(drawKey(rng, at)),
		LookupKeys: [][]byte{[]byte(drawLookupKey(rng, p.Writer))},
		Tag:        []string{"0", "0", "0", "0", "0", "0", "1", "2", strconv.Itoa(maxAttempts), brokenTag}[rng.IntN(10)],
		Headers:    []braid.Header{{Key: "step", Value: fmt.Appendf(nil, "%s/%d", s.name, len(s.sent))}},
		Time:       drawTime(rng, p.Steps),
		Body:       []byte(strings.Repeat(strconv.FormatUint(rng.Uint64(), 36), rng.IntN(100))),
	}
	if at.Topic == profiles && rng.IntN(8) == 0 {
		m.Body = nil
	}
	sent := p.assign(m, at)
	s.sent = append(s.sent, sent)
	if at.Topic != orders {
		return
	}
	outcome := at.in(deadLetters)
	if failures, err := strconv.Atoi(m.Tag); err == nil && failures < maxAttempts {
		outcome, m = at.in(invoices), invoice(m, failures+1)
	}
	derived := p.assign(m, outcome)
	derived.source = sent.offset
	s.derived = append(s.derived, derived)
}

func (p *plan) assign(m braid.Message, at place) posting {
	p.Next[at.Topic][at.Lane]++
	return posting{Message: m, at: at, offset: p.next(at) - 1}
}

// invoice is what an attempt makes of an order.
func invoice(order braid.Message, attempt int) braid.Message {
	order.Tag = fmt.Sprint("attempt ", attempt)
	return order
}

func drawKey(rng *rand.Rand, at place) string {
	return fmt.Sprintf("key-%s-%d", at.name(), rng.IntN(24))
}

func drawLookupKey(rng *rand.Rand, writer int) string {
	return fmt.Sprintf("user-%d-%d", writer, rng.IntN(40))
}

// drawTime gives times that rise with the steps, but not in order.
func drawTime(rng *rand.Rand, steps int) time.Time {
	return time.Date(2026, 1, 1, 0, 0, steps-rng.IntN(200), rng.IntN(1e9), time.UTC)
}
