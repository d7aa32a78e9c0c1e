package textinput

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"errors"
	"io"

	"github.com/braidlog/braid/internal/base/errs"
)

// A gzipReader unpacks one gzip member after another. A gzip.Reader could, but it holds back the
// end of each member until it has seen the start of the next.
type gzipReader struct {
	src    *bufio.Reader
	member gzip.Reader
	inside bool
}

func (r *gzipReader) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if !r.inside {
			if err = r.member.Reset(r.src); err != nil {
				break
			}
			r.member.Multistream(false)
			r.inside = true
		}
		if n, err = r.member.Read(p); errors.Is(err, io.EOF) {
			r.inside, err = false, nil
		}
	}
	return n, explainGzip(err)
}

func explainGzip(err error) error {
	var corrupt flate.CorruptInputError
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errs.Invalidf("the gzip data is cut short")
	case errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader), errors.As(err, &corrupt):
		return errs.Invalidf("the gzip data is corrupt (%w)", err)
	}
	return err
}
