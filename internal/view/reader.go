package view

import (
	"github.com/braidlog/braid/internal/base/cpu"
	"github.com/braidlog/braid/internal/base/vfs"
)

const (
	// readAheadBytes is how much a merge or a check asks of the disk at a time.
	readAheadBytes = 512 << 10
	// A file that is warming up is loaded in clusters, once it has had steadyLoads of single pages.
	clusterBytes = 32 << 10
	steadyLoads  = 16
)

// A reader is a way to read a file.
type reader struct {
	*File
	aheadBytes int64 // are read from the disk after a range that is not in memory
	done       bool  // the bytes have been checked
}

// checks reports whether bytes have to be loaded and checked. A nil reader is that of bytes in memory.
func (r *reader) checks() bool { return r != nil && !r.done }

// load brings a range of the mapping into memory, if it is not there.
func (r *reader) load(start, length int64) {
	if length <= vfs.PageBytes && r.resident.HasByte(start) && r.resident.HasByte(start+length-1) {
		return
	}
	// Where pages are missing, loading one that is there after all is no slower than asking, and maps it too.
	if r.resident.Known(start, length) || !r.resident.MissedLately() && r.resident.Probe(start, length) {
		return
	}
	end := start + length + r.aheadBytes
	if r.isWarmingUp(start) {
		start = max(start-start%clusterBytes, r.denseFrom.Load())
		end = (end + clusterBytes - 1) / clusterBytes * clusterBytes
	}
	r.resident.Load(start, min(end, r.info.Bytes)-start)
}

// isWarmingUp counts a load, and reports whether its neighbours are worth loading with it. That is so among the slots
// and the checksums of a cold file that is in steady use, until all of them could have been loaded once. Whatever is
// missing after that has been evicted, so memory is short.
func (f *File) isWarmingUp(start int64) bool {
	denseFrom := f.denseFrom.Load()
	if start < denseFrom {
		return false
	}
	loads := f.denseLoads.Add(1) - steadyLoads
	return loads > 0 && loads <= (f.info.Bytes-denseFrom)/clusterBytes+2
}

// check verifies the chunks that a range of the contents touches.
func (r *reader) check(start, length int64) error {
	if length == 0 {
		return nil
	}
	f := r.File
	first, last := int64(uint64(start)/chunkBytes), int64(uint64(start+length-1)/chunkBytes)
	r.load(start, length) // No chunk lies in two pages.
	r.load(int64(len(f.data))+first*sumBytes, (last-first+1)*sumBytes)
	for n := first; n <= last; n++ {
		want := le.Uint32(f.sums[n*sumBytes:]) // first, so that the two waits for memory overlap
		if chunk := f.data[n*chunkBytes : min((n+1)*chunkBytes, int64(len(f.data)))]; want != chunkSum(f.info.Salt, n, chunk) {
			return f.damage(n*chunkBytes, "a chunk fails its checksum")
		}
	}
	return nil
}

// checkAll verifies every chunk.
func (f *File) checkAll() error {
	for at, end := int64(0), int64(len(f.data)); at < end; at += readAheadBytes {
		if err := f.scans.check(at, min(readAheadBytes, end-at)); err != nil {
			return err
		}
	}
	return nil
}

// touch starts to bring in the first chunks of a range, and their checksums.
func (f *File) touch(start, length int64) {
	first := uint64(start) / chunkBytes
	cpu.Prefetch(f.data[first*chunkBytes : min((start+length+chunkBytes-1)/chunkBytes*chunkBytes, int64(len(f.data)))])
	cpu.Prefetch(f.sums[first*sumBytes:][:0])
}
