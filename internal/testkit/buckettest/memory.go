// Package buckettest has what the tests of a backup to a bucket share: a bucket in memory that can fail, a server on
// loopback that offers it over S3's protocol, and the environment that leads a client there and nowhere else.
package buckettest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"testing/iotest"
	"time"

	"github.com/braidlog/braid/internal/maintenance/archive"
)

// A Verb is a kind of request.
type Verb string

// The verbs.
const (
	Put    Verb = "put"
	Get    Verb = "get"
	List   Verb = "list"
	Delete Verb = "delete"
)

// A Request is one call of a Memory.
type Request struct {
	Verb  Verb
	Key   string
	Bytes int // of a put
}

// A Fault is what becomes of a request.
type Fault int

// The faults.
const (
	None       Fault = iota
	Refused          // It has no effect, as with status 503.
	AnswerLost       // It takes effect, and then fails. A get breaks off half way.
)

// ErrUnavailable is the error of a request with a fault.
var ErrUnavailable = errors.New("the bucket is unavailable")

// A Memory is an archive.Bucket in memory. Its clock shows whole seconds, as S3's does.
type Memory struct {
	now func() time.Time

	mu       sync.Mutex
	objects  map[string]object
	requests []Request
	fault    func(Request) Fault
}

type object struct {
	body  []byte // never changed
	putAt time.Time
}

// NewMemory returns an empty bucket with a clock.
func NewMemory(now func() time.Time) *Memory {
	return &Memory{now: func() time.Time { return now().Truncate(time.Second) }, objects: map[string]object{}}
}

// Clone returns another bucket with the same objects and clock.
func (m *Memory) Clone() *Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &Memory{now: m.now, objects: maps.Clone(m.objects)}
}

// SetFault has a function, or nil, decide the fault of each request. It is called for one request at a time.
func (m *Memory) SetFault(fault func(Request) Fault) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fault = fault
}

// TakeRequests returns those since its last call.
func (m *Memory) TakeRequests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	requests := m.requests
	m.requests = nil
	return requests
}

// Objects returns the body of each key, which must not be changed.
func (m *Memory) Objects() map[string][]byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	bodies := map[string][]byte{}
	for key, o := range m.objects {
		bodies[key] = o.body
	}
	return bodies
}

// Tamper gives an object another body, or removes it if that is nil.
func (m *Memory) Tamper(key string, body []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.objects[key] = object{body, m.objects[key].putAt}
	if body == nil {
		delete(m.objects, key)
	}
}

// do carries out a request, unless it is refused.
func (m *Memory) do(ctx context.Context, r Request, effect func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests = append(m.requests, r)
	fault := None
	if m.fault != nil {
		fault = m.fault(r)
	}
	if fault == Refused {
		return ErrUnavailable
	}
	err := effect()
	if fault == AnswerLost {
		return ErrUnavailable
	}
	return err
}

// Put implements archive.Bucket.
func (m *Memory) Put(ctx context.Context, key string, body []byte) error {
	return m.do(ctx, Request{Put, key, len(body)}, func() error {
		if _, taken := m.objects[key]; taken {
			return archive.ErrExists
		}
		m.objects[key] = object{bytes.Clone(body), m.now()}
		return nil
	})
}

// Get implements archive.Bucket.
func (m *Memory) Get(ctx context.Context, key string) (io.ReadCloser, int64, error) {
	var o object
	var found bool
	err := m.do(ctx, Request{Verb: Get, Key: key}, func() error {
		o, found = m.objects[key]
		return nil
	})
	var body io.Reader = bytes.NewReader(o.body)
	switch {
	case !found && err != nil:
		return nil, 0, err
	case !found:
		return nil, 0, fmt.Errorf("get %s: %w", key, archive.ErrMissing)
	case err != nil:
		body = io.MultiReader(bytes.NewReader(o.body[:len(o.body)/2]), iotest.ErrReader(err))
	}
	return io.NopCloser(body), int64(len(o.body)), nil
}

// List implements archive.Bucket.
func (m *Memory) List(ctx context.Context) (objects []archive.Object, now time.Time, _ error) {
	err := m.do(ctx, Request{Verb: List}, func() error {
		now = m.now()
		for _, key := range slices.Sorted(maps.Keys(m.objects)) {
			o := m.objects[key]
			objects = append(objects, archive.Object{Key: key, Bytes: int64(len(o.body)), PutAt: o.putAt})
		}
		return nil
	})
	if err != nil {
		return nil, time.Time{}, err
	}
	return objects, now, nil
}

// Delete implements archive.Bucket.
func (m *Memory) Delete(ctx context.Context, key string) error {
	return m.do(ctx, Request{Verb: Delete, Key: key}, func() error {
		delete(m.objects, key)
		return nil
	})
}
