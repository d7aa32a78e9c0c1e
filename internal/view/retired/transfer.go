package retired

import (
	"cmp"

	"github.com/braidlog/braid/commitlog"
)

// A Part is some of the entries of one set, as they go from one store to another. It has no name in it.
type Part struct {
	Key Key
	// Next has the next offsets of retired queues. The entries of topics cannot be told from those, so they come along,
	// and no queue's digest finds them.
	Next map[Digest]commitlog.Offset
}

// DigestOf returns the digest of a queue's name.
func (k Key) DigestOf(queue commitlog.QueueName) Digest { return k.digest(ofQueue, string(queue)) }

// Export visits all that the view knows, in parts that each fit a record.
func (v *View) Export(visit func(Part) error) (visitErr error) {
	var part Part
	err := v.each(func(id setID, e entry) bool {
		key := v.keyFor(id)
		if len(part.Next) == entriesPerRecord || len(part.Next) > 0 && key != part.Key {
			visitErr = visit(part)
			part.Next = nil
		}
		if part.Next == nil {
			part = Part{Key: key, Next: map[Digest]commitlog.Offset{}}
		}
		part.Next[e.digest] = max(part.Next[e.digest], commitlog.Offset(e.value))
		return visitErr == nil
	})
	if err != nil || visitErr != nil || len(part.Next) == 0 {
		return cmp.Or(visitErr, err)
	}
	return visit(part)
}

// MaxImportedKeys bounds the imported sets. They stay for good, and each costs every query of any queue one more digest.
const MaxImportedKeys = 256

// HasRoomFor reports whether the view has an imported set with a key, or may get one.
func (v *View) HasRoomFor(key Key) bool {
	imported := len(*v.used.Load())
	if v.isUsed(own) {
		imported--
	}
	return imported < MaxImportedKeys || v.isUsed(setID{imported: true, key: key})
}

// Lacking returns those entries of a part that say more than the view knows.
func (v *View) Lacking(p Part) (Part, error) {
	lacking := Part{Key: p.Key, Next: map[Digest]commitlog.Offset{}}
	ids := []setID{{imported: true, key: p.Key}}
	if p.Key == v.key { // The part comes from this store, or from a copy of it.
		ids = append(ids, own)
	}
	for d, next := range p.Next {
		var known int64
		for _, id := range ids {
			value, err := v.get(id, d, inAllLayers)
			if err != nil {
				return Part{}, err
			}
			known = max(known, value)
		}
		if int64(next) > known {
			lacking.Next[d] = next
		}
	}
	return lacking, nil
}

// Records returns the retirements that import a part. They kill whatever its queues have below their next offsets, so
// the caller has to take out the queues that the store has.
func (p Part) Records() []commitlog.Record {
	if len(p.Next) == 0 {
		return nil
	}
	values := make(map[Digest]int64, len(p.Next))
	for d, next := range p.Next {
		values[d] = int64(next)
	}
	return recordsOf(setID{imported: true, key: p.Key}, sorted(values))
}
