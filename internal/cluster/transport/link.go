package transport

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"
)

const (
	// backlogBytes is how much may be queued on a link before further frames are dropped.
	backlogBytes = 64 << 20
	// backlogUrgentFrames is how many urgent frames may be queued on a link that is full.
	backlogUrgentFrames = 64
	bufferBytes         = 64 << 10
	// heartbeatsPerTimeout is how many heartbeat bytes a link's receiver sends in each idle timeout.
	heartbeatsPerTimeout = 4
)

// backlog returns how much a frame counts towards backlogBytes. No single frame fills a link, since those behind it
// would be dropped, and Raft would take that for a reason to send it again.
func (f Frame) backlog() int { return min(f.bytes(), backlogBytes/4) }

// LinkConfig says where a Link leads.
type LinkConfig struct {
	Connect func(context.Context) (io.ReadWriteCloser, error)
	// Broken is called after each failure, after which frames may have been lost.
	Broken func(error)
	// IdleTimeout is how long the other end may be silent. TCP alone takes minutes to give up, and as long
	// again to notice that a network has healed.
	IdleTimeout time.Duration
	// Backoff is the time between attempts to connect.
	Backoff time.Duration
}

// A Link sends frames to one node, and connects again as often as it has to. It never makes a sender wait: what
// cannot be sent is dropped. Frames keep their order, except that an urgent one overtakes a large one.
type Link struct {
	config LinkConfig
	ready  chan struct{}

	mu      sync.Mutex
	queue   []Frame
	urgent  int // how many of those are urgent
	backlog int // the bytes of those, and of the frames that are being written
}

// NewLink returns a link. It connects only once Run is called.
func NewLink(c LinkConfig) *Link { return &Link{config: c, ready: make(chan struct{}, 1)} }

// Send queues a frame, or drops it and returns false if the queue is full. The caller must not change the payload
// afterwards.
func (l *Link) Send(f Frame) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.backlog > backlogBytes && (!f.Urgent || l.urgent >= backlogUrgentFrames) {
		return false
	}
	l.queue = append(l.queue, f)
	l.backlog += f.backlog()
	if f.Urgent {
		l.urgent++
	}
	select {
	case l.ready <- struct{}{}:
	default:
	}
	return true
}

// Busy reports whether much is still waiting to be written.
func (l *Link) Busy() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.backlog > bufferBytes
}

// Run connects and sends frames until ctx ends. After each failure it drops the queued frames and connects again.
func (l *Link) Run(ctx context.Context) {
	for {
		err := l.serve(ctx)
		l.mu.Lock()
		l.queue = nil
		l.urgent = 0
		l.backlog = 0
		l.mu.Unlock()
		if ctx.Err() != nil {
			return
		}
		l.config.Broken(err)
		select {
		case <-time.After(l.config.Backoff):
		case <-ctx.Done():
			return
		}
	}
}

var errSilent = errors.New("the other end has fallen silent")

// serve makes one connection, and writes frames to it until it fails or the receiver's heartbeats stop.
func (l *Link) serve(ctx context.Context) error {
	var listening sync.WaitGroup
	defer listening.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	silence := time.AfterFunc(l.config.IdleTimeout, func() { end(errSilent) })
	defer silence.Stop()
	conn, err := l.config.Connect(ctx)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() }) // Raft resends whatever is lost.
	listening.Go(func() {
		heartbeats := make([]byte, heartbeatsPerTimeout)
		for ctx.Err() == nil {
			if _, err := conn.Read(heartbeats); err != nil {
				end(err)
				return
			}
			silence.Reset(l.config.IdleTimeout)
		}
	})
	w := bufio.NewWriterSize(conn, bufferBytes)
	for ctx.Err() == nil {
		select {
		case <-l.ready:
			if err := l.flush(w); err != nil {
				end(err)
			}
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// flush writes all queued frames. It does not hold l.mu while it writes.
func (l *Link) flush(w *bufio.Writer) error {
	for {
		f, found := l.take(false)
		if !found {
			return w.Flush()
		}
		if err := l.write(w, f); err != nil {
			return err
		}
	}
}

// take removes the first frame from the queue, or the first urgent one.
func (l *Link) take(onlyUrgent bool) (f Frame, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case len(l.queue) == 0, onlyUrgent && l.urgent == 0:
		return f, false
	case onlyUrgent:
		i := slices.IndexFunc(l.queue, func(f Frame) bool { return f.Urgent })
		f = l.queue[i]
		l.queue = slices.Delete(l.queue, i, i+1)
	default:
		f = l.queue[0]
		l.queue[0] = Frame{}
		l.queue = l.queue[1:]
	}
	if f.Urgent {
		l.urgent--
	}
	return f, true
}

// write writes a frame that has been taken from the queue.
func (l *Link) write(w *bufio.Writer, f Frame) (err error) {
	if f.bytes() > partBytes {
		err = writeInParts(w, f, func() error { return l.writeUrgent(w) })
	} else {
		err = writeFrame(w, f)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.backlog -= f.backlog()
	return err
}

// writeUrgent writes the urgent frames that are queued.
func (l *Link) writeUrgent(w *bufio.Writer) error {
	for {
		f, found := l.take(true)
		if !found {
			return nil
		}
		if err := l.write(w, f); err != nil {
			return err
		}
	}
}

// Receive is the receiving end of a link. It passes each frame to handle, until reading or handle fails. Meanwhile it
// sends heartbeats often enough for a sender with the given idle timeout.
func Receive(ctx context.Context, conn io.ReadWriter, idleTimeout time.Duration, handle func(Frame) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go sendHeartbeats(ctx, conn, idleTimeout/heartbeatsPerTimeout)
	r := frameReader{r: bufio.NewReaderSize(conn, bufferBytes)}
	for {
		f, err := r.next()
		if err != nil {
			return err
		}
		if err := handle(f); err != nil {
			return err
		}
	}
}

// sendHeartbeats writes a zero byte at each interval, until ctx ends or the connection closes.
func sendHeartbeats(ctx context.Context, conn io.Writer, interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if _, err := conn.Write([]byte{0}); err != nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}
