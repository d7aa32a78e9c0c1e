package refmodel

import (
	"fmt"
	"time"

	"github.com/braidlog/braid"
)

// A Presence says whether an answer that covers a message has to show it.
type Presence int

// A message is Optional if it may have been added or removed while the query ran, or if its topic's policy lets
// the cleaner remove it.
const (
	Forbidden Presence = iota
	Optional
	Required
)

// CheckRecord checks that a record is the message that the model has at its offset, and returns that message.
func (q *Queue[M]) CheckRecord(got Fingerprint) (M, error) {
	m, found := q.Find(got.Offset)
	switch {
	case !found:
		return m, fmt.Errorf("%v was never sent, or had gone", got)
	case m.entry().Fingerprint != got:
		return m, fmt.Errorf("%v is not the message that was sent, %v", got, m.entry().Fingerprint)
	}
	return m, nil
}

// CheckRead checks an answer that lists messages in the order of their offsets. It must have each required
// message, and may have the optional ones. The messages that the query did not ask for are forbidden.
func (q *Queue[M]) CheckRead(got []Fingerprint, presence func(M) Presence) error {
	shown := make(map[braid.Offset]bool, len(got))
	for i, f := range got {
		m, err := q.CheckRecord(f)
		switch {
		case err != nil:
			return err
		case i > 0 && f.Offset <= got[i-1].Offset:
			return fmt.Errorf("%v is out of order", f)
		case presence(m) == Forbidden:
			return fmt.Errorf("%v should not be there", m)
		}
		shown[f.Offset] = true
	}
	for _, m := range q.Messages {
		if !shown[m.entry().Offset] && presence(m) == Required {
			return fmt.Errorf("%v is missing", m)
		}
	}
	return nil
}

// CheckSeek checks the answer to a seek: the lowest offset whose time is t or later, or [braid.End] for none.
func (q *Queue[M]) CheckSeek(t time.Time, got braid.Offset, presence func(M) Presence) error {
	if got != braid.End {
		m, found := q.Find(got)
		if !found {
			return fmt.Errorf("a seek of %v finds offset %d, which holds no message", t, got)
		}
		if m.entry().Time.Before(t) || presence(m) == Forbidden {
			return fmt.Errorf("a seek of %v finds %v, which is earlier or should not be there", t, m)
		}
	}
	for _, m := range q.Messages {
		if e := m.entry(); e.Offset < got && !e.Time.Before(t) && presence(m) == Required {
			return fmt.Errorf("a seek of %v finds offset %d, and passes over %v", t, got, m)
		}
	}
	return nil
}

// CountRange returns the fewest and the most messages that the queue may hold.
func (q *Queue[M]) CountRange(presence func(M) Presence) (fewest, most int) {
	for _, m := range q.Messages {
		p := presence(m)
		if p == Required {
			fewest++
		}
		if p != Forbidden {
			most++
		}
	}
	return fewest, most
}
