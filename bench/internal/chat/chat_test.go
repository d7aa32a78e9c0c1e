package chat

import (
	"math"
	"testing"
	"time"
)

func wantNear(t *testing.T, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > want/10 {
		t.Errorf("%s is %g, want about %g", what, got, want)
	}
}

func TestArrivalsHaveTheirRateSkewAndBursts(t *testing.T) {
	const conversations, messages, rare = 1_000_000, 2_000_000, 100_000
	for _, burst := range []int{1, 6} {
		a := newArrivals(1, conversations, burst)
		var busiest, late float64
		var latest int64
		rareCounts := map[rank]float64{}
		for range messages {
			m := a.next()
			if m.rank < rankOffset {
				busiest++
			}
			if m.rank >= conversations-rare {
				rareCounts[m.rank]++
			}
			if m.unixNanos < latest {
				late++
			}
			latest = max(latest, m.unixNanos)
		}
		wantNear(t, "the rate", messages/time.Duration(latest-startNanos).Seconds(), messagesPerSecond)
		wantNear(t, "the share of the busiest", busiest/messages, math.Log(2)/math.Log(conversations/rankOffset))
		wantNear(t, "the share that is late", late/messages, 1.0/lateOneIn)
		var sum float64
		for _, n := range rareCounts {
			sum += n
		}
		// A rare conversation seldom has two bursts.
		if mean := sum / float64(len(rareCounts)); mean < 0.85*float64(burst) || mean > 1.2*float64(burst) {
			t.Errorf("a burst has %g messages, want about %d", mean, burst)
		}
	}
}

func TestTheMixAddsUp(t *testing.T) {
	w, err := newWorld(&Orders{Workload: Workloads[0], Size: Size{Conversations: 50, Messages: 100}})
	if err != nil {
		t.Fatal(err)
	}
	if err := w.replayHistory(func(arrival, Offset) error { return nil }); err != nil {
		t.Fatal(err)
	}
	const draws = 200_000
	var counts [len(Kinds)]float64
	for range draws {
		counts[w.nextCall().kind]++
	}
	for i, kind := range Kinds {
		wantNear(t, "the share of "+kind.Name, 100*counts[i]/draws, float64(kind.percent))
	}
}

func TestTheSearchFindsTheRateThatLasts(t *testing.T) {
	const duration = time.Minute
	for _, c := range []struct{ briefly, lastingly, want float64 }{
		{5000, 5000, 4757}, {20_000, 1100, 1091}, {300, 2100, 2000}, {1e9, 1e9, 49_351}, {5000, 100, 0},
	} {
		longRuns := 0
		got, err := highestRate(33_000, duration, func(o offer) (bool, error) {
			if o.duration < duration {
				return o.rate <= c.briefly, nil
			}
			longRuns++
			return o.rate <= c.lastingly, nil
		})
		if got != c.want || err != nil {
			t.Errorf("%+v gives %g, with the error %v", c, got, err)
		}
		if longRuns > 10 || c.briefly == c.lastingly && longRuns > 3 {
			t.Errorf("%+v takes %d runs of the whole duration", c, longRuns)
		}
	}
}

func TestPercentiles(t *testing.T) {
	var h histogram
	for i := range 1000 {
		h.add(time.Duration(i+1) * time.Millisecond)
	}
	l := h.summary()
	for ms, got := range map[int]time.Duration{500: l.Median, 990: l.P99, 999: l.P999} {
		if want := time.Duration(ms) * time.Millisecond; got < want || got > want+want/40 {
			t.Errorf("got %v, want just above %v", got, want)
		}
	}
}
