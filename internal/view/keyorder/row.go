package keyorder

import (
	"encoding/binary"
	"log/slog"
	"math"
	"slices"
	"strings"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// The view's files are tables:
//
//	name:    | topic | 0 | queue | 0 | key |
//	value:   | version ... |                          newest first
//	version: | position | size, tombstone | offset |
//
// The numbers are varints, and the lowest bit of the second is set for a tombstone.
const (
	versionNumbers  = 3
	maxVersionBytes = versionNumbers * binary.MaxVarintLen64

	// beginnings starts the names of the rows that say where the view began to take a topic. The topic's hash follows.
	beginnings = "\x00"
)

// A Version is one message with a key.
type Version struct {
	commitlog.Location
	Offset    commitlog.Offset
	Tombstone bool
}

// IsValue reports whether the version is a message, and no tombstone.
func (v Version) IsValue() bool { return v.Position != 0 && !v.Tombstone }

// VersionOf returns the version that a message is.
func VersionOf(r *commitlog.Record) Version { return Version{r.Location, r.Offset, r.Body == nil} }

func appendRowName(b []byte, queue commitlog.QueueName, key []byte) []byte {
	return append(append(append(b, queue...), 0), key...)
}

// splitRowName is the inverse of appendRowName.
func splitRowName(row string) (queue commitlog.QueueName, key string) {
	topic, rest, _ := strings.Cut(row, "\x00")
	name, key, _ := strings.Cut(rest, "\x00")
	return commitlog.QueueName(row[:min(len(row), len(topic)+1+len(name))]), key
}

func (v Version) put(w *view.Writer) {
	size := uint64(v.Size) << 1
	if v.Tombstone {
		size |= 1
	}
	b := make([]byte, 0, maxVersionBytes)
	for _, number := range [versionNumbers]uint64{uint64(v.Position), size, uint64(v.Offset)} {
		b = binary.AppendUvarint(b, number)
	}
	w.Put(b)
}

func encodeRow(w *view.Writer, _ string, versions *[]Version) error {
	for _, version := range slices.Backward(*versions) {
		version.put(w)
	}
	return w.Err()
}

// eachStored visits the versions in a file's row, and reports whether visit wants more.
func eachStored(value view.Section, visit func(Version) (more bool, err error)) (more bool, _ error) {
	for at := int64(0); at < value.Len(); {
		b, err := value.Read(at, min(value.Len()-at, maxVersionBytes))
		if err != nil {
			return false, err
		}
		var numbers [versionNumbers]uint64
		for i := range numbers {
			var n int
			numbers[i], n = binary.Uvarint(b)
			if n <= 0 || numbers[i] >= math.MaxInt64 {
				return false, value.Malformed()
			}
			b = b[n:]
			at += int64(n)
		}
		location := commitlog.Location{Position: commitlog.Position(numbers[0]), Size: uint32(numbers[1] >> 1)}
		if more, err := visit(Version{location, commitlog.Offset(numbers[2]), numbers[1]&1 != 0}); !more || err != nil {
			return false, err
		}
	}
	return true, nil
}

// mergeRow writes the versions that the log still has, given a row's values oldest first.
func mergeRow(w *view.Writer, row string, values []view.Section, removed *commitlog.RemovedSet) error {
	if strings.HasPrefix(row, beginnings) {
		w.PutSection(values[len(values)-1])
		return w.Err()
	}
	queue, _ := splitRowName(row)
	for _, value := range slices.Backward(values) {
		_, err := eachStored(value, func(version Version) (bool, error) {
			if removed.KeptIn(queue, version.Position) {
				version.put(w)
			}
			return true, w.Err()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// NamesRemoved reports whether a file has the row of a key that no live message has, and whose records have all been
// removed.
func NamesRemoved(
	t *view.Table, removed *commitlog.RemovedSet, inUse func(queue commitlog.QueueName, key []byte) (bool, error),
) (found bool, _ error) {
	err := eachKeyIn(t, func(row []byte, value view.Section) (bool, error) {
		queue, key := splitRowName(view.Borrow(row))
		allRemoved, err := eachStored(value, func(version Version) (bool, error) {
			return !removed.KeptIn(queue, version.Position), nil
		})
		if err != nil || !allRemoved {
			return true, err
		}
		used, err := inUse(commitlog.QueueName(strings.Clone(string(queue))), []byte(key))
		found = !used
		return used, err
	})
	return found, err
}

func dump(t *view.Table, emit view.Emit) error {
	return eachKeyIn(t, func(row []byte, value view.Section) (bool, error) {
		name, key := splitRowName(string(row))
		topic, queue := name.Split()
		return eachStored(value, func(version Version) (bool, error) {
			return emit(slog.String("topic", topic), slog.String("queue", queue), slog.String("key", key),
				slog.Int64("offset", int64(version.Offset)), slog.Int64("position", int64(version.Position))), nil
		})
	})
}

// eachKeyIn visits a file's rows of keys, which follow those of the beginnings.
func eachKeyIn(t *view.Table, visit func(row []byte, value view.Section) (more bool, err error)) error {
	first := string(commitlog.FirstUserName)
	return view.Join([]*view.Table{t}, first, func(row []byte, values []view.Section) (bool, error) {
		return visit(row, values[0])
	})
}
