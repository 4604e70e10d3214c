package memlimit

import (
	"runtime"
	"runtime/metrics"
	"unsafe"
)

// fitsFreeHeap reports whether Go can allocate size bytes from addresses that it already has.
//
// Go never unmaps its heap, so what a closed region had still counts against a limit on
// mappings. Go reuses it only if it is in one piece, which the runtime does not tell. So
// a large size is tried out in chunks, each too small to be fatal.
func fitsFreeHeap(size int64) bool {
	if size <= heapChunk && size <= freeHeap()/16 {
		return true
	}
	// Other goroutines allocate from the start of the run before the caller does.
	if !findRun(size + 2*heapChunk) {
		return false
	}
	runtime.GC() // frees the chunks
	return true
}

// findRun allocates chunks until want bytes of them are adjacent, or cannot be.
func findRun(want int64) bool {
	free, growth := freeHeap(), min(ask().heap.bytes, heapArena)
	hopeless := func(run int64) bool { return free+growth < want-run+2*heapChunk }
	if hopeless(0) {
		return false
	}
	chunks := append(make([][]byte, 0, (free+growth)/heapChunk+1), chunkAboveGap())
	runtime.GC() // opens the gap
	for run := int64(heapChunk); run < want; run += heapChunk {
		before := free
		if free = freeHeap(); free > before-heapChunk { // the heap may have grown
			growth = min(ask().heap.bytes, heapArena)
		}
		if hopeless(run) {
			return false
		}
		chunk := make([]byte, heapChunk)
		DropZeroPages(chunk)
		if address(chunk) != address(chunks[len(chunks)-1])+heapChunk {
			run = 0
		}
		chunks = append(chunks, chunk)
	}
	runtime.KeepAlive(chunks)
	return true
}

// chunkAboveGap returns a chunk with garbage below it. Go allocates at the lowest address
// that fits, so that place will take the small objects that would otherwise split a run.
func chunkAboveGap() []byte {
	gap := make([]byte, heapChunk/2)
	chunk := make([]byte, heapChunk)
	runtime.KeepAlive(gap)
	return chunk
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(&b[0])) }

// freeHeap returns how much of the heap's addresses hold nothing.
func freeHeap() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}
