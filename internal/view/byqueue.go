package view

import (
	"log/slog"
	"slices"
	"strings"

	"github.com/braidlog/braid/commitlog"
)

// FirstKeys returns in order the first keys, across all layers of a view, that have a prefix and are
// at least from. It returns where to go on too, or "" at the end.
func FirstKeys[T any, K ~string](
	l *Layers[*Keyed[T], *Table], prefix, from K, limit int,
) (keys []K, next K, err error) {
	from = max(from, prefix)
	foreign := func(key K) bool { return !strings.HasPrefix(string(key), string(prefix)) }
	err = Join(l.Files, string(from), func(key []byte, _ []Section) (bool, error) {
		keys = append(keys, K(key))
		return len(keys) <= limit && !foreign(keys[len(keys)-1]), nil
	})
	for _, m := range l.Memory {
		for _, run := range m.runs() {
			i, _ := slices.BinarySearchFunc(run, string(from), func(r sortedRow[T], key string) int { return strings.Compare(r.key, key) })
			for end := min(i+limit+1, len(run)); i < end && !foreign(K(run[i].key)); i++ {
				keys = append(keys, K(run[i].key))
			}
		}
	}
	slices.Sort(keys)
	if keys = slices.Compact(slices.DeleteFunc(keys, foreign)); len(keys) > limit {
		return keys[:limit], keys[limit], err
	}
	return keys, "", err
}

// DumpByQueue returns the Dump of a view that is keyed by queue. dump describes one row's value,
// and each entry is given the queue's name in front.
func DumpByQueue(dump func(value Section, emit Emit) error) func(*Table, Emit) error {
	return func(t *Table, emit Emit) error {
		more := true
		return Join([]*Table{t}, "", func(key []byte, values []Section) (bool, error) {
			topic, queue := commitlog.QueueName(key).Split()
			err := dump(values[0], func(fields ...slog.Attr) bool {
				more = more && emit(append([]slog.Attr{slog.String("topic", topic), slog.String("queue", queue)}, fields...)...)
				return more
			})
			return more, err
		})
	}
}
