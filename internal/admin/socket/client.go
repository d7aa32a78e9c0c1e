package socket

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/braidlog/braid/internal/admin/ops"
	"github.com/braidlog/braid/internal/base/errs"
)

// answerTimeout is how long a server may take to greet, and to say how far a cancelled operation came.
const answerTimeout = 2 * time.Second

// ErrNoSocket says that no application is listening.
var ErrNoSocket = errors.New("there is no admin socket")

// ErrNoReply says that the application has ended, or stalled, after it was sent a request.
var ErrNoReply = errors.New("the application did not answer on its admin socket")

// A Client reaches the application that has a store open. It holds no connection between calls.
type Client struct{ dir string }

// Connect returns a client once the application that has the store in dir open has answered.
func Connect(ctx context.Context, dir string) (*Client, error) {
	c := &Client{dir}
	if _, err := call(ctx, c, hello{}, time.Now().Add(answerTimeout)); err != nil {
		return nil, err
	}
	return c, nil
}

// Call has the application run an operation, and returns what that returned there. If ctx ends, so
// does the operation's. If a write goes unanswered, the error matches errs.OutcomeUnknown.
func Call[R any](ctx context.Context, c *Client, op ops.Op[R]) (R, error) {
	return call(ctx, c, op, time.Time{})
}

func call[R any](ctx context.Context, c *Client, op ops.Op[R], deadline time.Time) (result R, _ error) {
	i := slices.IndexFunc(routes, func(r route) bool { return r.op == reflect.TypeOf(op) })
	if i < 0 {
		return result, fmt.Errorf("%T has no route", op)
	}
	parts, err := encodeRequest(routes[i].name, op)
	if err != nil {
		return result, err
	}
	conn, err := c.dial(ctx)
	if err != nil {
		return result, err
	}
	defer conn.Close() //nolint:errcheck // the reply says how it went
	r, err := exchange(ctx, conn, parts, deadline)
	if err == nil && r.Result != nil {
		err = json.Unmarshal(r.Result, &result)
	}
	switch {
	case err != nil && routes[i].effect == writes:
		return result, fmt.Errorf("%w (%w): %w", ErrNoReply, err, errs.OutcomeUnknown)
	case err != nil:
		return result, fmt.Errorf("%w (%w)", ErrNoReply, err)
	case r.Error != nil:
		return result, r.Error
	}
	return result, nil
}

// encodeRequest returns a request's line and its payload.
func encodeRequest(name string, op any) (net.Buffers, error) {
	var payload []byte
	if carrier, ok := op.(interface{ Payload() []byte }); ok {
		payload = carrier.Payload()
	}
	args, argsErr := json.Marshal(op)
	line, err := json.Marshal(request{Op: name, Args: args, PayloadBytes: int64(len(payload))})
	if err := errors.Join(argsErr, err); err != nil {
		return nil, fmt.Errorf("encode the request: %w", err)
	}
	if len(line) >= maxRequestBytes {
		return nil, errRequestTooLarge
	}
	return net.Buffers{append(line, '\n'), payload}, nil
}

func (c *Client) dial(ctx context.Context) (*net.UnixConn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	f, err := openDirectory(c.dir)
	if err != nil {
		return nil, err
	}
	defer f.close() //nolint:errcheck // it was only looked at
	conn, err := f.dial()
	if err != nil {
		return nil, err
	}
	if err := checkPeer(conn, os.Geteuid()); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func exchange(ctx context.Context, conn *net.UnixConn, parts net.Buffers, deadline time.Time) (r reply, err error) {
	if err := conn.SetDeadline(deadline); err != nil {
		return r, err
	}
	defer context.AfterFunc(ctx, func() { // these fail only if the exchange is over
		_ = conn.CloseWrite()
		_ = conn.SetDeadline(time.Now().Add(answerTimeout))
	})()
	_, _ = parts.WriteTo(conn) // a server that refuses to read it has said why
	if err = json.NewDecoder(conn).Decode(&r); err != nil {
		err = withoutAddress(err)
	}
	return r, err
}

// withoutAddress drops a socket's address from an error, since it need not be a path that the user knows.
func withoutAddress(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
