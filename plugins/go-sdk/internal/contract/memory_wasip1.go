package contract

import "unsafe"

const pageSize = 64 << 10

// The unused range of the pages that allocate last took.
var free, end uintptr

// sbrk takes whole pages from the end of memory, in agreement with Go's allocator.
//
//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

// allocate gives the host room for what it returns, and the WASI adapter room for its state.
//
// It cannot use Go's heap: a collection would read the clock, which a component may not do here.
// Nothing is freed, since an instance serves one call.
//
//go:wasmexport cabi_realloc
//go:nosplit
func allocate(old unsafe.Pointer, oldSize, alignment, size uint32) uint32 {
	start := (free + uintptr(alignment) - 1) &^ (uintptr(alignment) - 1)
	if start+uintptr(size) >= end {
		length := (uintptr(size) + pageSize) &^ (pageSize - 1)
		start = uintptr(sbrk(length))
		end = start + length
	}
	free = start + uintptr(size)
	if kept := min(oldSize, size); kept > 0 {
		copy(bytesAt(uint32(start), kept), unsafe.Slice((*byte)(old), kept))
	}
	return uint32(start)
}

// Linters do not count an export as a use.
var _ = allocate

// returned is where the host writes an import's result, as 32-bit words.
type returned [3]uint32

var returnArea returned

// prepareReturnArea clears returnArea before a call to the host. Its large frame makes the stack grow now, so that it
// need not grow when the host calls allocate.
//
//go:noinline
func prepareReturnArea() *returned {
	var room [2048]byte
	touch(&room)
	returnArea = returned{}
	return &returnArea
}

//go:noinline
func touch(room *[2048]byte) { room[0] = 1 }

// result reads what the last import returned.
func result() *Reader { return &Reader{returnArea[:]} }

func bytesAt(address, length uint32) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), length)
}

// pinned keeps the garbage collector from freeing what the host reads after an export has returned.
var pinned []unsafe.Pointer

func pin(data unsafe.Pointer) uint32 {
	pinned = append(pinned, data)
	return uint32(uintptr(data))
}
