package machine

import "runtime"

// LiveHeapBytes collects the garbage, and returns the size of what is left on the heap.
func LiveHeapBytes() int64 {
	runtime.GC()
	runtime.GC() // a sync.Pool outlives one collection
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
