package crashtest

import "testing"

func TestWhatIsOwed(t *testing.T) {
	var (
		ack0, ack1 = event{Kind: acknowledged}, event{Kind: acknowledged, Writer: 1}
		began      = event{Kind: syncBegan}
		ended      = event{Kind: syncEnded}
		cut        = event{Kind: powerFailing}
	)
	for _, c := range []struct {
		name        string
		async       bool
		first, next []event
		want        opCounts
	}{
		{"a kill spares all", true, []event{ack0, ack1}, nil, opCounts{1, 1}},
		{"a cut spares durable writes", false, []event{ack0, ack1, cut, ack1}, nil, opCounts{1, 1}},
		{"a sync covers what came before it began", true, []event{ack0, ack1, began, ack1, ended, cut}, nil, opCounts{1, 1}},
		{"a sync that the cut overtook covers nothing", true, []event{ack0, began, cut, ended}, nil, opCounts{}},
		{"Close is a sync", true, []event{ack0, {Kind: entered, Phase: closed}, cut}, nil, opCounts{1}},
		{"a cut reaches back past a kill", true, []event{ack0, began, ended, ack0}, []event{cut}, opCounts{1}},
		{"so does a sync", true, []event{ack0, ack1}, []event{began, ended, cut}, opCounts{1, 1}},
	} {
		t.Run(c.name, func(t *testing.T) {
			replay := func(events []event) *journal {
				j := &journal{async: c.async}
				for _, e := range events {
					j.record(e)
				}
				return j
			}
			if got := replay(c.first).owed([]*journal{replay(c.next)}); got != c.want {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}
