package cleaner

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/command"
)

func TestAFullAgendaKeepsTheEarliestQueuesAndThenVisitsAll(t *testing.T) {
	var a agenda
	take := func(now commitlog.Stamp) visits {
		due, _ := a.take(func() command.Clock { return command.ClockAt(now) }, 0)
		return due
	}
	take(0)
	for due := commitlog.Stamp(maxRemembered + 1); due > 0; due-- {
		a.add(commitlog.QueueName(fmt.Sprint(due)), due)
	}
	if len(a.byName) > maxRemembered/2+1 {
		t.Errorf("it holds %d queues", len(a.byName))
	}
	if next := a.next(time.Hour); next != 1 {
		t.Errorf("it is next due at %d, although a visit to all queues would find the same", next)
	}
	if due := take(2); !slices.Equal(due.names, []commitlog.QueueName{"1", "2"}) || due.prefixes != nil {
		t.Errorf("at first %v are due", due)
	}
	if due := take(maxRemembered / 2); len(due.names) != maxRemembered/2-2 {
		t.Errorf("then %d are due", len(due.names))
	}
	if due := take(maxRemembered/2 + 2); !due.covers("any") {
		t.Errorf("past those that it holds, %v are due", due)
	}
}
