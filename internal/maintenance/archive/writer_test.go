package archive_test

import (
	"strings"
	"testing"

	"github.com/braidlog/braid/internal/testkit/buckettest"
)

func TestSendAllEndsThoughTheStoreGrowsFasterThanItIsSent(t *testing.T) {
	const enough = 20
	m := newWorld(t, 1).newMachine()
	m.stopWriter()
	m.put("t", 50) // more than a chunk holds
	before, chunks := m.moment(), 0
	m.bucket.SetFault(func(r buckettest.Request) buckettest.Fault {
		if r.Verb == buckettest.Put && strings.HasPrefix(r.Key, "log/") && chunks < enough {
			chunks++
			m.put("t", 50)
		}
		return buckettest.None
	})
	m.sendAll()
	if chunks == enough {
		t.Error("the backup has gone on for as long as the store grew")
	}
	m.wantMoments(moment{messages: before.messages})
}
