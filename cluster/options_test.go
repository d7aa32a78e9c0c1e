package cluster

import (
	"reflect"
	"testing"

	"github.com/braidlog/braid"
)

func TestANodeIgnoresNoOption(t *testing.T) {
	const copied = 6 // by storeConfig
	if fields := reflect.TypeFor[braid.Options]().NumField(); fields != copied {
		t.Errorf("braid.Options has %d fields, and storeConfig copies %d", fields, copied)
	}
}
