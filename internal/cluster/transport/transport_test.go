package transport

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

const ping Method[struct{}, struct{}] = "ping"

func TestACallInAnotherProtocolIsRefused(t *testing.T) {
	s, err := Listen("127.0.0.1:0", Security{PlainTCP: true}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	ping.Handle(s, func(context.Context, struct{}) (struct{}, error) { return struct{}{}, nil })
	for spoken, want := range map[string]int{"2": http.StatusOK, "1": http.StatusConflict, "3": http.StatusConflict, "": http.StatusConflict} {
		request, answer := httptest.NewRequest(http.MethodPost, "/ping", strings.NewReader("{}")), httptest.NewRecorder()
		request.Header.Set("Braid-Protocol", spoken)
		if s.serve(answer, request); answer.Code != want || answer.Header().Get("Braid-Protocol") != "2" {
			t.Errorf("protocol %q: got %d, %v, %s", spoken, answer.Code, answer.Header(), answer.Body)
		}
	}
}

func TestAnAnswerInAnotherProtocolIsRefused(t *testing.T) {
	older := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Braid-Protocol", "1")
		_, _ = w.Write([]byte("{}")) // the caller sees a broken connection
	}))
	defer older.Close()
	_, err := ping.Call(t.Context(), NewClient(Security{PlainTCP: true}), older.Listener.Addr().String(), struct{}{})
	if !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), "version 1") {
		t.Errorf("got %v", err)
	}
}
