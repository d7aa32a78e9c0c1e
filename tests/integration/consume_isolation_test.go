package integration_test

import (
	"testing"
	"time"

	"github.com/braidlog/braid"
)

func TestSuspectsDelayOtherHandlersByOneTimeoutInAll(t *testing.T) {
	for name, job := range map[string]handler{"longer than the timeout": hang, "shorter": slowly(9 * time.Second)} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, s *testStore) {
				s = afterCrash(s, "a", "b", "c", "d")
				g := startGroup(t, s.Topic("t"), braid.GroupOptions{}, job)
				s.put("u", "q", text("x"))
				other := startGroup(t, s.Topic("u"), braid.GroupOptions{}, succeed)
				advance(10*time.Second - 1)
				other.want("before the timeout")
				advance(1)
				other.want("at the timeout", "u/q#0")
				g.stop()
				other.stop()
			})
		})
	}
}

func TestLaterSuspectsDoNotWaitForTheSameHandlerAgain(t *testing.T) {
	inBubble(t, func(t *testing.T, s *testStore) {
		s = afterCrash(s, "a", "b", "c")
		s.put("u", "q", text("x"))
		other := startGroup(t, s.Topic("u"), braid.GroupOptions{}, hang)
		g := startGroup(t, s.Topic("t"), braid.GroupOptions{Workers: 1}, succeed)
		advance(10 * time.Second)
		g.wantInAnyOrder("at the timeout", "t/a#0", "t/a#1", "t/b#0", "t/b#1", "t/c#0", "t/c#1")
		g.stop()
		other.stop()
	})
}
