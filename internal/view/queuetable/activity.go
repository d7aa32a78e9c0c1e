package queuetable

import "github.com/braidlog/braid/commitlog"

// activityRun is how many queues Activity looks up before it lets the writer in.
const activityRun = 128

// noRecord is the activity of a queue that is known to have no record. Zero is not known.
const noRecord commitlog.Position = 1

// Activity sets, for each of some queues, the position of its last record, whether that is a message or a mark. The
// position lies below commitlog.Origin if there is none.
//
// The table keeps track of that for the queues that it has been asked about. It gets the others from read, with no lock
// held.
func (t *Table) Activity(
	queues []commitlog.QueueName, last []commitlog.Position, read func(commitlog.QueueName) (commitlog.Position, error),
) error {
	for first := 0; first < len(queues); first += activityRun {
		end := min(first+activityRun, len(queues))
		t.knownActivity(queues[first:end], last[first:end])
	}
	for i, queue := range queues {
		if last[i] != 0 {
			continue
		}
		var err error
		last[i], err = t.loadActivity(queue, read)
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Table) knownActivity(queues []commitlog.QueueName, last []commitlog.Position) {
	t.mu.Lock()
	defer t.mu.Unlock()
	g := t.active.generation
	for i, queue := range queues {
		last[i] = 0
		if q, _ := g.find(string(queue), t.hashOf(string(queue))); q.row != nil && int(q.number) < len(g.activity) {
			last[i] = g.activity[q.number]
		}
	}
}

// loadActivity reads a queue's activity, and keeps track of it unless the table is full.
func (t *Table) loadActivity(
	queue commitlog.QueueName, read func(commitlog.QueueName) (commitlog.Position, error),
) (commitlog.Position, error) {
	t.mu.Lock()
	g := t.active.generation
	if g.bytes() > t.renewAt {
		t.mu.Unlock()
		return read(queue)
	}
	// The place is made first, so that a record which the reading misses is noted there.
	number := t.intern(string(queue)).number
	g.activity = append(g.activity, make([]commitlog.Position, int(g.count)-len(g.activity))...)
	t.mu.Unlock()

	last, err := read(queue)
	if err != nil {
		return 0, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	g.activity[number] = max(g.activity[number], last, noRecord)
	return g.activity[number], nil
}

// noteActivity takes the position of a queue's newest record. The caller holds the table's lock.
func (g *generation) noteActivity(number uint32, at commitlog.Position) {
	if int(number) < len(g.activity) {
		g.activity[number] = at
	}
}

// noteMark is noteActivity for a mark, which gives its queue no row.
func (t *Table) noteMark(r *commitlog.Record) {
	g := t.active.generation
	if len(g.activity) == 0 {
		return
	}
	if q, _ := g.find(string(r.Queue), t.hashOf(string(r.Queue))); q.row != nil {
		g.noteActivity(q.number, r.Position)
	}
}
