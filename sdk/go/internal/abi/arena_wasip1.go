package abi

import (
	"runtime/debug"
	"sync"
	"unsafe"
)

// The host asks the guest for the memory of each string and list that it passes in, and traps if the guest calls an
// import meanwhile. Go's allocator may start a collection, which reads the clock. So an import's result goes into an
// arena that was allocated beforehand, and the collector is off while an export's arguments arrive.
var arena struct {
	sync.Mutex
	// Words give the largest alignment that the host asks for.
	words []uint64
	used  int
	// overflow keeps what did not fit from the collector.
	overflow [][]uint64
}

const (
	wordSize = 8
	pageSize = 64 << 10
)

// allocate never resizes, since the host does that only to change a string's encoding.
//
//go:wasmexport cabi_realloc
func allocate(_, _, _, size uint32) unsafe.Pointer {
	needed := int(size)/wordSize + 1
	if arena.used+needed > len(arena.words) {
		words := make([]uint64, needed)
		arena.overflow = append(arena.overflow, words)
		return unsafe.Pointer(&words[0])
	}
	arena.used += needed
	return unsafe.Pointer(&arena.words[arena.used-needed])
}

var collector struct {
	isPaused bool
	// percent is its setting from before the pause.
	percent int
}

// PauseCollector lets the host pass in data of any size.
func PauseCollector() {
	if !collector.isPaused {
		collector.isPaused = true
		collector.percent = debug.SetGCPercent(-1)
	}
}

// ResumeCollector ends a pause. An export that has arguments calls it first.
func ResumeCollector() {
	if collector.isPaused {
		collector.isPaused = false
		debug.SetGCPercent(collector.percent)
	}
}

// Receive makes room for an import's result that holds strings or lists: for this many bytes, and a page more. They
// can be read until [Release].
func Receive(size int) Value {
	arena.Lock()
	arena.used = 0
	if needed := (size + pageSize) / wordSize; needed > len(arena.words) {
		arena.words = make([]uint64, needed)
	}
	return NewResult()
}

// Release ends what [Receive] began.
func Release() {
	arena.overflow = nil
	arena.Unlock()
}

// adapter holds the stack and the state of the WASI 0.1 adapter, a page each.
var adapter struct {
	pages [2 * pageSize / 8]uint64
	used  uintptr
}

// allocateForAdapter runs before Go's runtime has started. The adapter must not get its pages by growing the memory,
// as Go's heap would later be laid over them.
//
//go:wasmexport cabi_realloc_adapter
//go:nosplit
func allocateForAdapter(_, _, _, size uint32) unsafe.Pointer {
	start := adapter.used
	adapter.used += (uintptr(size) + 7) &^ 7
	if adapter.used > unsafe.Sizeof(adapter.pages) {
		panic("the WASI adapter asks for more memory than the SDK keeps for it")
	}
	return unsafe.Add(unsafe.Pointer(&adapter.pages), start)
}
