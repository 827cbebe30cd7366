// Package abi moves values across the component model's canonical ABI.
//
// Its callers give offsets in bytes, which follow from the types in the SDK's world: each part is aligned to its own
// size, a string or a list is an address and a length, and a variant's payload follows a byte for its case.
package abi

import (
	"iter"
	"structs"
	"unsafe"
)

// Value points to something that the host has written.
type Value = *memory

// memory has the size and alignment of the largest result, that of an HTTP response.
type memory struct {
	_ structs.HostLayout
	_ [7]uint64
}

// NewResult makes room for an import's result. If a string or a list will be read from that, use [Receive].
func NewResult() Value {
	return new(memory)
}

func (m *memory) at(offset int) unsafe.Pointer {
	return unsafe.Add(unsafe.Pointer(m), offset)
}

// Byte reads an enum, or the case of a variant.
func (m *memory) Byte(offset int) byte {
	return *(*byte)(m.at(offset))
}

// IsOK reads the case of a result.
func (m *memory) IsOK(offset int) bool {
	return m.Byte(offset) == 0
}

// IsSome reads the case of an option.
func (m *memory) IsSome(offset int) bool {
	return m.Byte(offset) == 1
}

// Uint32 also reads a resource's handle.
func (m *memory) Uint32(offset int) uint32 {
	return *(*uint32)(m.at(offset))
}

func (m *memory) Uint64(offset int) uint64 {
	return *(*uint64)(m.at(offset))
}

func (m *memory) pointer(offset int) unsafe.Pointer {
	return unsafe.Add(nil, m.Uint32(offset))
}

// Bytes is a view of a list of bytes, which lasts until [Release].
func (m *memory) Bytes(offset int) []byte {
	return unsafe.Slice((*byte)(m.pointer(offset)), m.Uint32(offset+4))
}

// String copies a string.
func (m *memory) String(offset int) string {
	return string(m.Bytes(offset))
}

// OptionalString is empty for none.
func (m *memory) OptionalString(offset int) string {
	if !m.IsSome(offset) {
		return ""
	}
	return m.String(offset + 4)
}

// List yields the items of a list, each of which has this size.
func (m *memory) List(offset, size int) iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for i := range int(m.Uint32(offset + 4)) {
			if !yield(Value(unsafe.Add(m.pointer(offset), i*size))) {
				return
			}
		}
	}
}
