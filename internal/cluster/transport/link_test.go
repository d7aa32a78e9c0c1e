package transport

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// heldLink returns a running link, which can write only as much as the test reads.
func heldLink(t *testing.T) (*Link, *frameReader) {
	near, far := net.Pipe()
	l := NewLink(LinkConfig{
		Connect: func(context.Context) (io.ReadWriteCloser, error) { return near, nil },
		Broken:  func(error) {}, IdleTimeout: time.Hour, Backoff: time.Hour,
	})
	go l.Run(t.Context())
	return l, &frameReader{r: far}
}

func TestAnUrgentFrameOvertakesALargeOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, r := heldLink(t)
		payload := make([]byte, 8*partBytes+5)
		_, _ = rand.NewChaCha8([32]byte{}).Read(payload) // It never fails.
		l.Send(Frame{Kind: 1, Payload: payload[:7], Tail: payload[7:]})
		synctest.Wait()
		l.Send(Frame{Kind: 2, Payload: []byte("behind")})
		l.Send(Frame{Kind: 3, Payload: []byte("urgent"), Urgent: true})
		for _, want := range []Frame{{Kind: 3, Payload: []byte("urgent")}, {Kind: 1, Payload: payload}, {Kind: 2, Payload: []byte("behind")}} {
			got, err := r.next()
			if err != nil || got.Kind != want.Kind || !bytes.Equal(got.Payload, want.Payload) {
				t.Fatalf("got %d bytes of kind %d, %v, want %d of kind %d", len(got.Payload), got.Kind, err, len(want.Payload), want.Kind)
			}
			if arrived := len(r.large.Payload); arrived > 2*partBytes {
				t.Errorf("the urgent frame has waited for %d bytes", arrived)
			}
		}
		if synctest.Wait(); l.backlog != 0 || l.urgent != 0 {
			t.Errorf("the idle link counts %d bytes and %d urgent frames", l.backlog, l.urgent)
		}
	})
}

func TestOneLargeFrameDoesNotFillALink(t *testing.T) {
	l := NewLink(LinkConfig{})
	large := Frame{Payload: make([]byte, backlogBytes+1)}
	if !l.Send(large) || !l.Send(Frame{}) {
		t.Fatal("the frame behind a large one is dropped")
	}
	taken := func(f Frame) (n int) {
		for n < 1000 && l.Send(f) {
			n++
		}
		return n
	}
	if frames, urgent := taken(large), taken(Frame{Urgent: true}); frames > 4 || urgent != backlogUrgentFrames {
		t.Errorf("the link has taken %d more large frames, and %d urgent ones", frames, urgent)
	}
}

func TestMalformedPartsAreRefused(t *testing.T) {
	encode := func(frames ...Frame) []byte {
		var out bytes.Buffer
		w := bufio.NewWriter(&out)
		for _, f := range frames {
			if err := errors.Join(writeFrame(w, f), w.Flush()); err != nil {
				t.Fatal(err)
			}
		}
		return out.Bytes()
	}
	start := Frame{Kind: startKind, Payload: []byte{4, 0, 0, 0, 1}}
	part := Frame{Kind: partKind, Payload: []byte("abc")}
	whole := encode(start, part)
	for name, stream := range map[string][]byte{
		"a part without a start":   encode(part),
		"an empty part":            encode(Frame{Kind: partKind}),
		"more than was announced":  encode(start, part, part),
		"a start within a frame":   encode(start, part, start),
		"a short start":            encode(Frame{Kind: startKind, Payload: []byte{4}}),
		"a length past the limit":  encode(Frame{Kind: startKind, Payload: []byte{1, 0, 0, 0x40, 1}}),
		"a large frame in a piece": encode(Frame{Kind: 1, Payload: make([]byte, partBytes+1)}),
		"no kind":                  make([]byte, frameHeaderBytes),
		"a changed byte":           slices.Concat(whole[:len(whole)-1], []byte("x")),
	} {
		r := frameReader{r: bytes.NewReader(stream)}
		if _, err := r.next(); !errors.Is(err, errBadFrame) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
