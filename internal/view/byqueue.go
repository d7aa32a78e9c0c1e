package view

import (
	"log/slog"
	"slices"
	"strings"

	"github.com/braidlog/braid/commitlog"
)

// FirstQueues returns in order the first names, across all layers of a view that is keyed by queue,
// that have a prefix and are at least from. It returns where to go on too, or "" at the end.
func FirstQueues[T any](l *Layers[*Keyed[T], *Table], prefix, from commitlog.QueueName, limit int) (names []commitlog.QueueName, next commitlog.QueueName, err error) {
	from = max(from, prefix)
	foreign := func(name commitlog.QueueName) bool { return !strings.HasPrefix(string(name), string(prefix)) }
	err = Join(l.Files, string(from), func(key []byte, _ []Section) (bool, error) {
		names = append(names, commitlog.QueueName(key))
		return len(names) <= limit && !foreign(names[len(names)-1]), nil
	})
	for _, m := range l.Memory {
		for _, key := range m.Keys(string(from), limit+1) {
			names = append(names, commitlog.QueueName(key))
		}
	}
	slices.Sort(names)
	if names = slices.Compact(slices.DeleteFunc(names, foreign)); len(names) > limit {
		return names[:limit], names[limit], err
	}
	return names, "", err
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
