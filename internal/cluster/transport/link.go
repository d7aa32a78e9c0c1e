package transport

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"sync"
	"time"
)

// A frame on a link, little-endian:
//
//	| length of the rest u32 | CRC-32C of the rest | kind u8 | payload |
const (
	frameHeaderBytes = 8
	// MaxFrameBytes bounds a payload.
	MaxFrameBytes = 1 << 30
	// backlogBytes is how much may be queued on a link before further frames are dropped.
	backlogBytes = 64 << 20
	bufferBytes  = 64 << 10
	// heartbeatsPerTimeout is how many heartbeat bytes a link's receiver sends in each idle timeout.
	heartbeatsPerTimeout = 4
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errBadFrame = errors.New("a frame does not match its checksum")
)

// A Frame is a message on a link.
type Frame struct {
	Kind    byte
	Payload []byte
}

func (f Frame) checksum() uint32 {
	return crc32.Update(crc32.Checksum([]byte{f.Kind}, castagnoli), castagnoli, f.Payload)
}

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

// A Link sends frames to one node, in order, and connects again as often as it has to. It never makes a
// sender wait: what cannot be sent is dropped.
type Link struct {
	config LinkConfig
	ready  chan struct{}

	mu      sync.Mutex
	queue   []Frame
	backlog int // the bytes of those, and of the frames that are being written
}

// NewLink returns a link. It connects only once Run is called.
func NewLink(c LinkConfig) *Link { return &Link{config: c, ready: make(chan struct{}, 1)} }

// Send queues a frame, or drops it and returns false if the queue is full. The caller must not change the payload
// afterwards.
func (l *Link) Send(f Frame) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.backlog > backlogBytes {
		return false
	}
	l.queue = append(l.queue, f)
	l.backlog += len(f.Payload)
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
	l.mu.Lock()
	frames, bytes := l.queue, l.backlog
	l.queue = nil
	l.mu.Unlock()
	for _, f := range frames {
		header := binary.LittleEndian.AppendUint32(w.AvailableBuffer(), uint32(1+len(f.Payload)))
		// Flush reports a failure of either.
		_, _ = w.Write(append(binary.LittleEndian.AppendUint32(header, f.checksum()), f.Kind))
		_, _ = w.Write(f.Payload)
	}
	err := w.Flush()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.backlog -= bytes
	return err
}

// Receive is the receiving end of a link. It passes each frame to handle, until reading or handle fails. Meanwhile it
// sends heartbeats often enough for a sender with the given idle timeout.
func Receive(ctx context.Context, conn io.ReadWriter, idleTimeout time.Duration, handle func(Frame) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go sendHeartbeats(ctx, conn, idleTimeout/heartbeatsPerTimeout)
	r := bufio.NewReaderSize(conn, bufferBytes)
	for {
		f, err := readFrame(r)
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

func readFrame(r io.Reader) (Frame, error) {
	var header [frameHeaderBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return Frame{}, err
	}
	length := int64(binary.LittleEndian.Uint32(header[:]))
	if length == 0 || length > 1+MaxFrameBytes {
		return Frame{}, errBadFrame
	}
	// Grow the buffer in steps, so that a wrong length allocates memory only in proportion to what has arrived.
	var rest []byte
	for int64(len(rest)) < length {
		step := int(min(length-int64(len(rest)), max(int64(len(rest)), 1<<20)))
		rest = slices.Grow(rest, step)[:len(rest)+step]
		if _, err := io.ReadFull(r, rest[len(rest)-step:]); err != nil {
			return Frame{}, err
		}
	}
	f := Frame{rest[0], rest[1:]}
	if f.checksum() != binary.LittleEndian.Uint32(header[4:]) {
		return Frame{}, errBadFrame
	}
	return f, nil
}
