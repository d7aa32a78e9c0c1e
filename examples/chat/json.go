package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"mime"
	"net/http"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cluster"
	"github.com/braidlog/braid/examples/chat/internal/chat"
)

// An endpoint returns a value to send as JSON, or nil for no content.
type endpoint func(*http.Request) (any, error)

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch value, err := e(r); {
	case err != nil:
		fail(w, r, err)
	case value == nil:
		w.WriteHeader(http.StatusNoContent)
	default:
		reply(w, http.StatusOK, value)
	}
}

// A refusal is an error as the client gets it. After a 5xx status the same request may yet succeed.
type refusal struct {
	status int
	Reason string `json:"error"`
}

func (r refusal) Error() string { return r.Reason }

func refusalOf(err error) refusal {
	if r, ok := errors.AsType[refusal](err); ok {
		return r
	}
	switch {
	case errors.Is(err, chat.ErrInvalid), errors.Is(err, braid.ErrInvalid):
		return refusal{http.StatusBadRequest, err.Error()}
	case errors.Is(err, chat.ErrNotFound), errors.Is(err, braid.ErrNotFound):
		return refusal{http.StatusNotFound, err.Error()}
	case errors.Is(err, braid.ErrNoSpace):
		return refusal{http.StatusInsufficientStorage, "the server's disk is full"}
	case errors.Is(err, braid.ErrClosed), errors.Is(err, braid.ErrOutcomeUnknown), errors.Is(err, cluster.ErrUnavailable):
		return refusal{http.StatusServiceUnavailable, "the store did not answer: try again"}
	}
	return refusal{http.StatusInternalServerError, "the store failed: the server's log says why"}
}

func fail(w http.ResponseWriter, r *http.Request, err error) {
	refused := refusalOf(err)
	if refused.status >= http.StatusInternalServerError && r.Context().Err() == nil {
		slog.Error("a request failed", "route", r.Pattern, "error", err)
	}
	reply(w, refused.status, refused)
}

func reply(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // it fails only if the client has gone
}

// decode reads a body that is one JSON object with no unknown field.
func decode[T any](r *http.Request) (T, error) {
	var value T
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return value, refusal{http.StatusUnsupportedMediaType, "send the body as application/json"}
	}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&value)
	if err == nil {
		if _, err = decoder.Token(); errors.Is(err, io.EOF) {
			return value, nil
		} else if err == nil {
			err = errors.New("more follows the object")
		}
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return value, refusal{
			http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is larger than %d KiB", maxBodyBytes>>10),
		}
	}
	return value, refusal{http.StatusBadRequest, "invalid JSON: " + err.Error()}
}
