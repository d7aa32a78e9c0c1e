package commitlog

import "strings"

const (
	internSlots      = 16
	internChunkBytes = 512
)

// An interner makes strings of tags with hardly any allocation. It remembers a few recent ones, and cuts new ones from
// a chunk that only grows. The zero value is ready for use, and must not be copied after that.
type interner struct {
	recent [internSlots]string
	chunk  strings.Builder
}

func (in *interner) intern(b []byte) string {
	if len(b) == 0 {
		return ""
	}
	slot := &in.recent[(len(b)+3*int(b[0])+int(b[len(b)-1]))%internSlots]
	if *slot == string(b) {
		return *slot
	}
	if len(b) > in.chunk.Cap()-in.chunk.Len() {
		in.chunk.Reset()
		in.chunk.Grow(max(len(b), internChunkBytes))
	}
	start := in.chunk.Len()
	in.chunk.Write(b)
	*slot = in.chunk.String()[start:]
	return *slot
}
