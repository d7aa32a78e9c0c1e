package consumequeue

import (
	"slices"
	"strings"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
)

// Info describes a queue as of some position in the log.
type Info struct {
	Queue       commitlog.QueueName
	First, Next commitlog.Offset // equal if the queue holds no message
	Messages    int64
}

// include takes in an extent that is older than all so far.
func (info *Info) include(e extent, below commitlog.Position) error {
	visible, err := e.countBelow(below)
	if err != nil || visible == 0 && e.count() > 0 {
		return err
	}
	next := e.next
	if visible < e.count() {
		if next, err = e.offsetAt(visible - 1); err != nil {
			return err
		}
		next++
	}
	if info.Next == 0 {
		info.First, info.Next = next, next
	}
	if visible > 0 {
		info.First, info.Messages = e.first, info.Messages+visible
	}
	return nil
}

// Next returns the offset after a queue's last message below a position.
func (v *View) Next(queue commitlog.QueueName, below commitlog.Position) (commitlog.Offset, error) {
	var info Info
	err := v.Read(func(l *layers) error {
		return v.eachExtent(l, queue, func(e extent) (bool, error) {
			err := info.include(e, below)
			return info.Next == 0, err
		})
	})
	return info.Next, err
}

// Info describes a queue, counting the messages below a position. A queue that has never had one
// is described as empty.
func (v *View) Info(queue commitlog.QueueName, below commitlog.Position) (Info, error) {
	info := Info{Queue: queue}
	err := v.Read(func(l *layers) error { return v.describe(l, &info, below) })
	return info, err
}

func (v *View) describe(l *layers, info *Info, below commitlog.Position) error {
	return v.eachExtent(l, info.Queue, func(e extent) (bool, error) { return true, info.include(e, below) })
}

// List describes, in order, the first queues whose names have a prefix and are at least from. It
// looks at no more than limit names, and returns where to go on, or "" at the end. Queues with
// nothing below the position are left out.
func (v *View) List(prefix, from commitlog.QueueName, below commitlog.Position, limit int) (infos []Info, next commitlog.QueueName, err error) {
	err = v.Read(func(l *layers) error {
		names, err := firstNames(l, string(prefix), string(max(prefix, from)), limit+1)
		if err != nil {
			return err
		}
		if len(names) > limit {
			names, next = names[:limit], commitlog.QueueName(names[limit])
		}
		for _, name := range names {
			info := Info{Queue: commitlog.QueueName(name)}
			if err := v.describe(l, &info, below); err != nil {
				return err
			}
			if info.Next > 0 {
				infos = append(infos, info)
			}
		}
		return nil
	})
	return infos, next, err
}

// firstNames returns the first names with a prefix, across all layers.
func firstNames(l *layers, prefix, from string, limit int) ([]string, error) {
	var names []string
	err := view.Join(l.Files, from, func(key []byte, _ []view.Section) (bool, error) {
		names = append(names, string(key))
		return len(names) < limit && strings.HasPrefix(names[len(names)-1], prefix), nil
	})
	for _, m := range l.Memory {
		names = append(names, m.Keys(from, limit)...)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) })
	slices.Sort(names)
	names = slices.Compact(names)
	return names[:min(len(names), limit)], err
}
