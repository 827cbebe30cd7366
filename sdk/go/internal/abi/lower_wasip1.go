package abi

import (
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"
)

// Words is a value that an export returns. No part of one is aligned to more than four bytes.
type Words []uint32

// lent keeps what the host will read from the collector. An instance serves one call, so nothing is ever taken out.
var lent []unsafe.Pointer

func lend(data unsafe.Pointer, length int) Words {
	lent = append(lent, data)
	return Words{uint32(uintptr(data)), uint32(length)}
}

// WellFormed replaces what is not UTF-8, which the host would trap on.
func WellFormed(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

func String(text string) Words {
	text = WellFormed(text)
	return lend(unsafe.Pointer(unsafe.StringData(text)), len(text))
}

// OptionalString is none for an empty string.
func OptionalString(text string) Words {
	if text == "" {
		return Words{0, 0, 0}
	}
	return Variant(1, String(text))
}

func Bytes(data []byte) Words {
	return lend(unsafe.Pointer(unsafe.SliceData(data)), len(data))
}

func Bool(value bool) Words {
	if value {
		return Words{1}
	}
	return Words{0}
}

func Record(fields ...Words) Words {
	return slices.Concat(fields...)
}

// Variant is a case and its payload. Inside a list or a record, the caller pads that to the size of the largest.
func Variant(index uint32, payload ...Words) Words {
	return Record(Words{index}, Record(payload...))
}

func OK(payload ...Words) Words {
	return Variant(0, payload...)
}

func Err(payload ...Words) Words {
	return Variant(1, payload...)
}

func List(items []Words) Words {
	return lend(unsafe.Pointer(unsafe.SliceData(slices.Concat(items...))), len(items))
}

// Return gives the address that an export returns.
func Return(fields ...Words) uint32 {
	return List(fields)[0]
}
