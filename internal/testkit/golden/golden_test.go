package golden

import "testing"

func TestABreakAndAnAdditionAreBothNoticed(t *testing.T) {
	for _, present := range [][]string{{"a"}, {"a", "b", "c"}} {
		if compare([]string{"a", "b"}, present) == nil {
			t.Errorf("%q passes for a and b", present)
		}
	}
}
