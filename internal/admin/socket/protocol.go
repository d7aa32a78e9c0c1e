// Package socket carries the operations of package ops over a Unix socket in a store's directory.
//
// A connection serves one operation. The client sends a request, as one line of JSON, and keeps its
// side open; the server sends a reply and hangs up. A client that closes its side, or dies, cancels
// the operation. One that only stops writing still gets the reply, and so learns how far it came.
//
// A request may announce a payload, whose bytes follow its line. A stream of appends is one such request after
// another, each sent once the last is answered. So the server holds one batch for each connection at most, a client
// can go no faster than the store, and one that waits for its input holds no connection.
package socket

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/admin/ops"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/limits"
)

// maxRequestBytes is far more than the largest request, which holds a key of 32 KiB.
const maxRequestBytes = 1 << 20

// maxPayloadBytes has room for the largest message, with its names, its dedupe key and the lengths of its parts.
const maxPayloadBytes = limits.MessageBytes + 1<<20

type request struct {
	Op   string
	Args json.RawMessage
	// PayloadBytes is left out if there are none, so that earlier releases understand the request.
	PayloadBytes int64 `json:",omitempty"`

	payload []byte
}

// A reply may have both a result and an error, as ops.Op says.
type reply struct {
	Result json.RawMessage `json:",omitempty"`
	Error  *wireError      `json:",omitempty"`
}

// hello asks whether the server is there, and will serve this user.
type hello struct{}

func (hello) Run(context.Context, *braid.Store) (ops.Done, error) { return ops.Done{}, nil }

// A route is how the server runs one kind of operation.
type route struct {
	name   string // on the wire, so it must not change
	op     reflect.Type
	effect effect
	run    func(ctx context.Context, s *braid.Store, req request) (result any, _ error)
}

type effect bool

const (
	reads  effect = false
	writes effect = true
)

var routes = []route{
	routeOf[hello]("hello", reads),
	routeOf[ops.Health]("health", reads),
	routeOf[ops.CheckExists]("check place", reads),
	routeOf[ops.CheckGroup]("check group", reads),
	routeOf[ops.Configure]("configure", writes),
	routeOf[ops.ResetCursors]("reset cursors", writes),
	routeOf[ops.DeleteCursors]("delete cursors", writes),
	routeOf[ops.DeleteMessages]("delete messages", writes),
	routeOf[ops.DeleteWhole]("delete place", writes),
	routeOf[ops.Compact]("compact", writes),
	routeOf[ops.Erase]("erase", writes),
	routeOf[ops.Cancel]("cancel", writes),
	routeOf[ops.Commit]("commit", writes),
	routeOf[ops.Abort]("abort", writes),
	routeOf[ops.NeedsKeys]("needs keys", reads),
	routeOf[ops.Append]("append", writes),
	routeOf[ops.ReleaseDue]("release due", writes),
	routeOf[ops.Sync]("sync", reads), // It adds nothing whose outcome could be unknown.
	routeOf[ops.AdvanceCursors]("advance cursors", writes),
}

func routeOf[O ops.Op[R], R any](name string, e effect) route {
	return route{name, reflect.TypeFor[O](), e, func(ctx context.Context, s *braid.Store, req request) (any, error) {
		var op O
		if err := decodeStrictly(req.Args, &op); err != nil {
			return nil, err
		}
		if carrier, ok := any(&op).(interface{ SetPayload([]byte) }); ok {
			carrier.SetPayload(req.payload)
		}
		result, err := op.Run(ctx, s)
		if err != nil || e == reads || skipsSync(op) {
			return result, err
		}
		// The command promises a durable change, even if the application has opened the store with Async.
		if err := s.Sync(context.WithoutCancel(ctx)); err != nil {
			return result, fmt.Errorf("%w: %w", errs.OutcomeUnknown, err)
		}
		return result, nil
	}}
}

func skipsSync(op any) bool {
	o, ok := op.(interface{ SkipsSync() bool })
	return ok && o.SkipsSync()
}

// decodeStrictly refuses a field that it does not know. That may be one with which a later release
// narrows a deletion.
func decodeStrictly(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return notUnderstood(err)
	}
	return nil
}

func notUnderstood(cause error) error {
	return fmt.Errorf("the application does not understand the request (%w); use the store command of the release that it was built with", cause)
}
