//go:build linux

package soak

import (
	"fmt"
	"hash/crc64"
	"strings"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/refmodel"
)

// An event is one entry in the journal. One of its parts is set.
type event struct {
	Ready    bool      `json:",omitzero"` // the store is open, and its socket served
	Ack      *ack      `json:",omitzero"`
	Followed *sighting `json:",omitzero"`
	Sample   *sample   `json:",omitzero"`
	Did      string    `json:",omitzero"` // work that only counts toward the totals
	Closed   bool      `json:",omitzero"`
	Error    string    `json:",omitzero"`
	Barrier  bool      `json:",omitzero"` // from the parent, which waits to hear it back
}

func failureEvent(err error) event { return event{Error: err.Error()} }

// An ack says that a writer's next step has been acknowledged.
type ack struct {
	Writer       int
	Offsets      []braid.Offset
	Began, Ended time.Time
}

// A sighting is a message that a query or a follower was given.
type sighting struct {
	At     place
	Offset braid.Offset
	Digest uint64
	Early  bool        `json:",omitzero"` // it was released before it was due
	Token  braid.Token `json:",omitzero"` // if a topic's follower saw it
}

func (s *sighting) fingerprint() refmodel.Fingerprint {
	return refmodel.Fingerprint{Queue: s.At.queueName(), Offset: s.Offset, Digest: s.Digest}
}

func (s *sighting) checkDue() error {
	if s.Early {
		return fmt.Errorf("%v offset %d was released early", s.At, s.Offset)
	}
	return nil
}

// dueHeader holds the time for which a message was scheduled.
const dueHeader = "due"

func sight(at place, r *braid.Record) sighting {
	s := sighting{At: at, Offset: r.Offset, Digest: digest(&r.Message)}
	for _, h := range r.Headers {
		if h.Key == dueHeader {
			due, err := time.Parse(time.RFC3339Nano, string(h.Value))
			s.Early = err != nil || r.StoredAt.Before(due) || time.Now().Before(due)
		}
	}
	return s
}

var digestTable = crc64.MakeTable(crc64.ECMA)

// digest covers all of a message but the headers that the plan does not decide.
func digest(m *braid.Message) uint64 {
	text := fmt.Appendf(nil, "%s|%s|%s|%d|%t|", m.Key, m.LookupKeys, m.Tag, m.Time.UnixNano(), m.Body == nil)
	for _, h := range m.Headers {
		if h.Key != dueHeader && !strings.HasPrefix(h.Key, "dead-letter.") {
			text = fmt.Appendf(text, "%s=%s|", h.Key, h.Value)
		}
	}
	return crc64.Update(crc64.Checksum(text, digestTable), digestTable, m.Body)
}

// offsets holds a number for each queue.
type offsets [writers][topics][lanes]braid.Offset

func (o *offsets) of(p place) *braid.Offset { return &o[p.Writer][p.Topic][p.Lane] }
