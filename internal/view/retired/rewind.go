package retired

import (
	"iter"

	"github.com/braidlog/braid/commitlog"
)

// Rewind returns what a log that is cut at a position has to keep of the retirements that followed, since the drop
// marks and stubs that they stand in for may be gone from before the cut. A retirement would kill the messages of the
// queues that still have records there, so their next offsets are returned apart.
func (v *View) Rewind(
	later []commitlog.Record, cut commitlog.Position, queues iter.Seq[commitlog.QueueName],
) ([]commitlog.Record, map[commitlog.QueueName]commitlog.Offset) {
	if len(later) == 0 {
		return nil, nil
	}
	kept := sets{}
	for _, r := range v.withoutNames(later) {
		for e := range listed(r.Body) {
			kept.raise(setOf(&r), e)
		}
	}
	rewindTopic := func(topic string) {
		if d := v.key.digest(ofTopic, topic); kept[own][d] >= int64(cut) {
			kept[own][d] = int64(cut) - 1
		}
	}
	rewindTopic(vanished)
	next := map[commitlog.QueueName]commitlog.Offset{}
	for queue := range queues {
		rewindTopic(queue.Topic())
		for id, values := range kept {
			if d := v.digestIn(id, queue); values[d] != 0 && id.appliesTo(queue) {
				next[queue] = max(next[queue], commitlog.Offset(values[d]))
				delete(values, d)
			}
		}
	}
	return kept.records(), next
}

// withoutNames returns some retirements, with digests in place of the drop lists among them.
func (v *View) withoutNames(retirements []commitlog.Record) (records []commitlog.Record) {
	for _, r := range retirements {
		if r.Kind == commitlog.KindRetire {
			records = append(records, r)
			continue
		}
		var queues []Queue
		for q := range Dropped(&r) {
			q.Vanishes = true // It may.
			queues = append(queues, q)
		}
		records = append(records, v.Records(queues)...)
	}
	return records
}
