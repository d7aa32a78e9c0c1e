package archive

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/braidlog/braid/internal/base/errs"
)

// Every object has this form. The CRC covers its key too, and can be checked without decrypting.
//
//	| "BRAIDOBJ" | version u32 | contents | CRC-32C |
//
// Encrypted contents start with the SHA-256 of the key, inside the encryption.
const (
	objectMagic   = "BRAIDOBJ"
	objectVersion = 1
	headerBytes   = len(objectMagic) + 4
	framingBytes  = int64(headerBytes + crc32.Size)

	// readAttempts is how often an object is fetched before its bytes count as wrong. A client retries a request, but
	// not an answer that breaks off.
	readAttempts = 3
	// maxManifestBytes bounds what a bad object can make a reader allocate. It is enough for a log of 40 TB.
	maxManifestBytes = 256 << 20
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

type (
	// An Encrypter returns a writer that encrypts to dst until it is closed.
	Encrypter func(dst io.Writer) (io.WriteCloser, error)
	// A Decrypter returns a reader that decrypts src. It fails with ErrWrongKey if it has no key for that.
	Decrypter func(src io.Reader) (io.Reader, error)
)

// An encoder makes objects, in buffers that it uses again. It is for one goroutine.
type encoder struct {
	encrypt   Encrypter // may be nil
	plain     []byte    // room for a header, and then the contents
	encrypted bytes.Buffer
}

// contents returns room for an object's contents, which starts with what the last call's was filled with.
func (e *encoder) contents(size int) []byte {
	if need := size + int(framingBytes); need > len(e.plain) {
		grown := make([]byte, roomFor(need))
		copy(grown, e.plain)
		e.plain = grown
	}
	return e.plain[headerBytes:][:size]
}

// roomFor returns the size of a buffer for so many bytes. A large one takes a whole chunk at once, since it would leave
// several times that as garbage on the way there, and its pages cost nothing until they are used.
func roomFor(need int) int {
	if need < maxReadBytes {
		return 2 * need
	}
	return max(need, defaultChunkBytes+2*maxReadBytes)
}

// encode returns the object that holds the first bytes of the contents. It is valid until the next call.
func (e *encoder) encode(key string, size int) ([]byte, error) {
	contents := e.contents(size)
	copy(e.plain, objectMagic)
	le.PutUint32(e.plain[len(objectMagic):], objectVersion)
	if e.encrypt == nil {
		return appendChecksum(key, e.plain[:headerBytes+size]), nil
	}
	e.encrypted.Reset()
	if need := size + size/1024 + 4096; need > e.encrypted.Cap() { // with age's header, and its tag for each 64 KiB
		e.encrypted = *bytes.NewBuffer(make([]byte, 0, roomFor(need)))
	}
	e.encrypted.Write(e.plain[:headerBytes])
	w, err := e.encrypt(&e.encrypted)
	if err != nil {
		return nil, err
	}
	binding := sha256.Sum256([]byte(key))
	if _, err := w.Write(binding[:]); err != nil {
		return nil, err
	}
	if _, err := w.Write(contents); err != nil {
		return nil, err
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return appendChecksum(key, e.encrypted.Bytes()), nil
}

func appendChecksum(key string, b []byte) []byte {
	return le.AppendUint32(b, crc32.Update(crc32.Checksum([]byte(key), castagnoli), castagnoli, b))
}

// encodeJSON returns an object that is never encrypted.
func encodeJSON(key string, value any) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var e encoder
	copy(e.contents(len(text)), text)
	return e.encode(key, len(text))
}

// A summingReader sums what passes through it, and remembers why its source has failed.
type summingReader struct {
	source io.Reader
	sum    uint32
	err    error
}

func (r *summingReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	r.sum = crc32.Update(r.sum, castagnoli, p[:n])
	if err != nil && err != io.EOF {
		r.err = err
	}
	return n, err
}

// errBrokenOff marks an answer that ended before the object did.
var errBrokenOff = errors.New("the answer broke off")

// decodeObject gives an object's contents to take, which must not rely on them unless decodeObject succeeds. What is
// wrong with the object's own bytes outweighs what decrypt and take have made of them.
func decodeObject(key string, body io.Reader, size int64, decrypt Decrypter, take func(io.Reader) error) error {
	if size < framingBytes {
		return fmt.Errorf("%w: %s is cut short", ErrAltered, key)
	}
	summed := &summingReader{source: io.LimitReader(body, size-crc32.Size)}
	summed.sum = crc32.Checksum([]byte(key), castagnoli)
	takeErr := takeContents(key, summed, decrypt, take)
	_, _ = io.Copy(io.Discard, summed) // summed.err has the failure
	var sum [crc32.Size]byte
	_, err := io.ReadFull(body, sum[:])
	switch {
	case summed.err != nil:
		return fmt.Errorf("get %s: %w: %w", key, errBrokenOff, summed.err)
	case err != nil:
		return fmt.Errorf("get %s: %w: %w", key, errBrokenOff, err)
	case le.Uint32(sum[:]) != summed.sum:
		return fmt.Errorf("%w: %s fails its checksum", ErrAltered, key)
	}
	return takeErr
}

func takeContents(key string, r io.Reader, decrypt Decrypter, take func(io.Reader) error) error {
	var header [headerBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return err
	}
	if string(header[:len(objectMagic)]) != objectMagic {
		return fmt.Errorf("%w: %s is not a Braid object", ErrAltered, key)
	}
	if version := le.Uint32(header[len(objectMagic):]); version != objectVersion {
		return fmt.Errorf("%w: %s has version %d", errs.NewerFormat, key, version)
	}
	if decrypt == nil {
		return take(r)
	}
	r, err := decrypt(r)
	if errors.Is(err, ErrWrongKey) {
		return err
	}
	var binding [sha256.Size]byte
	if err == nil {
		_, err = io.ReadFull(r, binding[:])
	}
	if err != nil || binding != sha256.Sum256([]byte(key)) {
		return fmt.Errorf("%w: %s does not decrypt to what was put there", ErrAltered, key)
	}
	return take(r)
}

// getObject is decodeObject for an object in a bucket. It may call take again, from the start.
func getObject(ctx context.Context, bucket Bucket, key string, decrypt Decrypter, take func(io.Reader) error) error {
	for attempt := 1; ; attempt++ {
		body, size, err := bucket.Get(ctx, key)
		if err != nil {
			return err
		}
		err = decodeObject(key, body, size, decrypt, take)
		_ = body.Close() // It was only read.
		if attempt == readAttempts || !errors.Is(err, errBrokenOff) && !errors.Is(err, ErrAltered) {
			return err
		}
	}
}

// getPlain returns the contents of an object that is never encrypted.
func getPlain(ctx context.Context, bucket Bucket, key string) (contents []byte, _ error) {
	err := getObject(ctx, bucket, key, nil, func(r io.Reader) (err error) {
		contents, err = io.ReadAll(io.LimitReader(r, maxManifestBytes))
		return err
	})
	return contents, err
}

// getLabel fails with ErrMissing if the bucket has no label.
func getLabel(ctx context.Context, bucket Bucket) (l label, _ error) {
	text, err := getPlain(ctx, bucket, labelKey)
	if err != nil {
		return l, err
	}
	if err := json.Unmarshal(text, &l); err != nil {
		return l, fmt.Errorf("%w: %s: %w", ErrAltered, labelKey, err)
	}
	return l, nil
}
