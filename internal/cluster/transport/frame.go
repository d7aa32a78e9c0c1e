package transport

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
)

// A frame on a link, little-endian:
//
//	| length of the rest u32 | CRC-32C of the rest | kind u8 | payload |
//
// A frame whose payload is larger than partBytes travels as one of startKind, and then its payload in frames of
// partKind. Urgent frames may come between those.
const (
	frameHeaderBytes = 9
	// MaxFrameBytes bounds a payload.
	MaxFrameBytes = 1 << 30
	partBytes     = 256 << 10

	startKind  = 254 // | length of the payload u32 | kind u8 |
	startBytes = 5
	partKind   = 255
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errBadFrame = errors.New("a frame is malformed, or does not match its checksum")
)

// A Frame is a message on a link.
type Frame struct {
	Kind    byte // below 254
	Payload []byte
	// Tail is sent as the end of the payload, which saves the sender from joining the two. A receiver gets none.
	Tail []byte
	// Urgent lets the frame, which has to be small, overtake a large one.
	Urgent bool
}

func (f Frame) bytes() int { return len(f.Payload) + len(f.Tail) }

func (f Frame) checksum() uint32 {
	sum := crc32.Update(crc32.Checksum([]byte{f.Kind}, castagnoli), castagnoli, f.Payload)
	return crc32.Update(sum, castagnoli, f.Tail)
}

// writeFrame writes a frame of at most partBytes.
func writeFrame(w *bufio.Writer, f Frame) error {
	header := binary.LittleEndian.AppendUint32(w.AvailableBuffer(), uint32(1+f.bytes()))
	header = binary.LittleEndian.AppendUint32(header, f.checksum())
	// A failure lasts, so the last write reports it.
	_, _ = w.Write(append(header, f.Kind))
	_, _ = w.Write(f.Payload)
	_, err := w.Write(f.Tail)
	return err
}

// writeInParts writes a large frame, and calls before ahead of each part.
func writeInParts(w *bufio.Writer, f Frame, before func() error) error {
	start := append(binary.LittleEndian.AppendUint32(nil, uint32(f.bytes())), f.Kind)
	if err := writeFrame(w, Frame{Kind: startKind, Payload: start}); err != nil {
		return err
	}
	for _, bytes := range [][]byte{f.Payload, f.Tail} {
		for part := range slices.Chunk(bytes, partBytes) {
			if err := before(); err != nil {
				return err
			}
			if err := writeFrame(w, Frame{Kind: partKind, Payload: part}); err != nil {
				return err
			}
		}
	}
	return nil
}

// A frameReader reads frames, and joins the parts of large ones.
type frameReader struct {
	r io.Reader
	// large is the frame whose parts are arriving. The capacity of its payload is the length of the whole.
	large Frame
}

// next returns the next frame that is complete.
func (r *frameReader) next() (Frame, error) {
	for {
		f, err := r.read()
		if err != nil {
			return Frame{}, err
		}
		switch f.Kind {
		case startKind:
			if err := r.start(f.Payload); err != nil {
				return Frame{}, err
			}
		case partKind:
			if whole := r.large; len(whole.Payload) == cap(whole.Payload) {
				r.large = Frame{}
				return whole, nil
			}
		default:
			return f, nil
		}
	}
}

// start makes room for a large frame. Its length has passed a checksum, so no wrong one allocates memory.
func (r *frameReader) start(payload []byte) error {
	if len(payload) != startBytes || r.large.Payload != nil {
		return errBadFrame
	}
	length := binary.LittleEndian.Uint32(payload)
	if length > MaxFrameBytes {
		return errBadFrame
	}
	r.large = Frame{Kind: payload[4], Payload: make([]byte, 0, length)}
	return nil
}

// read reads one frame as it was written. It reads a part straight into its place in the large frame.
func (r *frameReader) read() (f Frame, _ error) {
	var header [frameHeaderBytes]byte
	if _, err := io.ReadFull(r.r, header[:]); err != nil {
		return f, err
	}
	length := int(binary.LittleEndian.Uint32(header[:])) - 1
	f.Kind = header[8]
	joined := r.large.Payload
	switch {
	case length < 0 || length > partBytes:
		return f, errBadFrame
	case f.Kind != partKind:
		f.Payload = make([]byte, length)
	case length == 0 || length > cap(joined)-len(joined):
		return f, errBadFrame
	default:
		r.large.Payload = joined[:len(joined)+length]
		f.Payload = r.large.Payload[len(joined):]
	}
	if _, err := io.ReadFull(r.r, f.Payload); err != nil {
		return f, err
	}
	if f.checksum() != binary.LittleEndian.Uint32(header[4:]) {
		return f, errBadFrame
	}
	return f, nil
}
