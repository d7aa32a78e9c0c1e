package main

import (
	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/admin/ops"
)

// place returns what --topic and --queue name.
func (c *call) place() ops.Place { return ops.Place{Topic: topicFlag.of(c), Queue: queueFlag.of(c)} }

// cursors returns what --group, --topic and --queue select.
func (c *call) cursors() ops.Cursors { return ops.Cursors{Group: groupFlag.of(c), Place: c.place()} }

// warnIfUnknown warns of a --topic or a --queue that the store does not have.
func (c *call) warnIfUnknown(s *braid.Store) error { return c.checkPlace(target{store: s}) }

func (c *call) checkPlace(t target) error { return c.warnOf(t, ops.CheckPlace{Place: c.place()}) }

// warnOfNoCursor says which of --group, --topic and --queue the store does not know.
func (c *call) warnOfNoCursor(t target) error {
	if err := c.checkPlace(t); err != nil {
		return err
	}
	if !c.has(groupFlag) {
		return nil
	}
	return c.warnOf(t, ops.CheckGroup{Group: groupFlag.of(c)})
}

func (c *call) warnOf(t target, check ops.Op[string]) error {
	warning, err := perform(c, t, check)
	if err != nil {
		return err
	}
	if warning != "" {
		c.warnf("%s", warning)
	}
	return nil
}
