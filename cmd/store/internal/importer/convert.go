package importer

import (
	"time"
	"unicode/utf8"
)

// The times that a message can have. The first millisecond of the year 1 is left out, since it is
// the zero time.
var (
	firstMilli = time.Time{}.UnixMilli() + 1
	lastMilli  = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli() - 1
)

// timeOf converts a broker's timestamp. Taking the stored time for one that is out of range, or for
// Kafka's -1, would change the answers of seeks; the nearest time keeps them.
func (s *sink) timeOf(at location, millis int64) time.Time {
	if millis < firstMilli || millis > lastMilli {
		s.warnOnce(at, "a time outside the years 1 to 9999 is moved to the nearest inside them")
	}
	return time.UnixMilli(min(max(millis, firstMilli), lastMilli)).UTC()
}

// textOf converts a name that a broker's clients read as UTF-8 whatever its bytes.
func (s *sink) textOf(at location, name []byte) string {
	if utf8.Valid(name) {
		return string(name)
	}
	s.warnOnce(at, "bytes that are not UTF-8 in a header's name or a tag become U+FFFD")
	return string([]rune(string(name)))
}
