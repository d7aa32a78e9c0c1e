package backupstatus

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzStatus(f *testing.F) {
	f.Add("put log/0: the server answers 503", uint16(0))
	f.Add(strings.Repeat("é", fileBytes), uint16(30))
	f.Fuzz(func(t *testing.T, text string, flipAt uint16) {
		if _, ok := decode([]byte(text)); ok && len(text) != fileBytes {
			t.Fatal("a file of another length was accepted")
		}
		b := Status{SentTo: 1, SentAt: 2, Failing: true, FailedAt: 3, LastError: text}.encode()
		got, ok := decode(b)
		want := Status{SentTo: 1, SentAt: 2, Failing: true, FailedAt: 3, LastError: got.LastError}
		if !ok || got != want || utf8.ValidString(text) && !strings.HasPrefix(text, got.LastError) {
			t.Fatalf("it reads back as %+v", got)
		}
		b[flipAt%fileBytes] ^= 1
		if _, ok := decode(b); ok {
			t.Fatal("a flipped bit was accepted")
		}
	})
}
