package crashtest

import (
	"fmt"
	"math/rand/v2"
	"strconv"
)

const (
	senders = 3
	// A lane is an input queue, with the output queue and the running total that are made from it.
	lanes = 6

	inputPrefix   = "in."
	outputTopic   = "out"
	totalsTopic   = "totals" // compacted, so it keeps the cleaner busy
	totalsQueue   = "all"
	pipelineGroup = "pipeline"
)

type lane int

func (l lane) topic() string { return inputPrefix + strconv.Itoa(int(l)%2) }
func (l lane) name() string  { return strconv.Itoa(int(l)) }

// A route is how a sending reaches its queues.
type route int

const (
	direct    route = iota // an append with a dedupe key
	batched                // a batch with a dedupe key of its own
	scheduled              // a batch of messages that fall due one after the other
	committed              // a transaction
	aborted                // a transaction whose messages must never be seen
)

// An input is one message for the pipeline, and its body as JSON.
type input struct {
	Sender, Sending, Part int
	Route                 route
	Lane                  lane
	Failures              int   // attempts that the handler fails before it succeeds
	Due                   int64 // in Unix nanoseconds; set when a scheduled one is sent
}

func (in input) key() string { return fmt.Sprintf("%d/%d/%d", in.Sender, in.Sending, in.Part) }

// drawSending returns the inputs of a sender's nth call, which share a route. A sender never runs
// out of them, so no kill finds the pipeline finished.
func drawSending(seed uint64, sender, n int) []input {
	rng := rand.New(rand.NewPCG(seed, uint64(n*senders+sender)))
	routes := []route{direct, direct, direct, batched, scheduled, scheduled, committed, committed, aborted}
	r := routes[rng.IntN(len(routes))]
	inputs := make([]input, 1)
	if r != direct {
		inputs = make([]input, 2+rng.IntN(4))
	}
	for part := range inputs {
		inputs[part] = input{Sender: sender, Sending: n, Part: part, Route: r, Lane: lane(rng.IntN(lanes))}
		if rng.IntN(8) == 0 {
			inputs[part].Failures = 1 + rng.IntN(2)
		}
	}
	return inputs
}

// owedInputs returns, by lane and key, what so many sendings of each sender put in the queues.
func owedInputs(seed uint64, sendings [senders]int) (owed [lanes]map[string]input) {
	for l := range owed {
		owed[l] = map[string]input{}
	}
	for sender, count := range sendings {
		for n := range count {
			for _, in := range drawSending(seed, sender, n) {
				if in.Route != aborted {
					owed[in.Lane][in.key()] = in
				}
			}
		}
	}
	return owed
}
