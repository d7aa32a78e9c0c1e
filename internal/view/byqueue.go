package view

import (
	"log/slog"

	"github.com/braidlog/braid/commitlog"
)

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
