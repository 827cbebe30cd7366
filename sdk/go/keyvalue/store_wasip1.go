package keyvalue

import (
	"bytes"
	"fmt"
	"unicode/utf8"
	"unsafe"

	"toolcell"
	"toolcell/internal/abi"
)

//go:wasmimport wasi:keyvalue/store@0.2.0-draft open
func importOpen(name string, result abi.Value)

//go:wasmimport wasi:keyvalue/store@0.2.0-draft [method]bucket.get
func importGet(bucket uint32, key string, result abi.Value)

//go:wasmimport wasi:keyvalue/store@0.2.0-draft [method]bucket.set
func importSet(bucket uint32, key string, value *byte, length uint32, result abi.Value)

//go:wasmimport wasi:keyvalue/store@0.2.0-draft [method]bucket.delete
func importDelete(bucket uint32, key string, result abi.Value)

//go:wasmimport wasi:keyvalue/store@0.2.0-draft [method]bucket.list-keys
func importListKeys(bucket uint32, hasCursor bool, cursor uint64, result abi.Value)

// The cases of the store's error, but for the last.
const (
	noSuchStore = iota
	accessDenied
)

// largestValue is the host's limit on a value.
const largestValue = 1 << 20

// opened holds each bucket, so that opening one again does not use up the call's handles. abi.Receive guards it.
var opened = map[string]*Bucket{}

func open(name string) (*Bucket, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	result := abi.Receive(0)
	defer abi.Release()
	if opened[name] == nil {
		importOpen(name, result)
		if err := failure(result, 4); err != nil {
			return nil, err
		}
		opened[name] = &Bucket{result.Uint32(4)}
	}
	return opened[name], nil
}

func (b *Bucket) get(key string) ([]byte, bool, error) {
	if err := checkName(key); err != nil {
		return nil, false, err
	}
	result := abi.Receive(largestValue)
	defer abi.Release()
	importGet(b.handle, key, result)
	if err := failure(result, 4); err != nil || !result.IsSome(4) {
		return nil, false, err
	}
	return bytes.Clone(result.Bytes(8)), true, nil
}

func (b *Bucket) set(key string, value []byte) error {
	if err := checkName(key); err != nil {
		return err
	}
	result := abi.Receive(0)
	defer abi.Release()
	importSet(b.handle, key, unsafe.SliceData(value), uint32(len(value)), result)
	return failure(result, 4)
}

func (b *Bucket) delete(key string) error {
	if err := checkName(key); err != nil {
		return err
	}
	result := abi.Receive(0)
	defer abi.Release()
	importDelete(b.handle, key, result)
	return failure(result, 4)
}

func (b *Bucket) keys() ([]string, error) {
	var keys []string
	var cursor uint64
	for hasCursor := false; ; hasCursor = true {
		page := abi.Receive(0)
		// With the call's own writes, a page may take megabytes.
		abi.PauseCollector()
		importListKeys(b.handle, hasCursor, cursor, page)
		abi.ResumeCollector()
		if err := failure(page, 8); err != nil {
			abi.Release()
			return nil, err
		}
		for key := range page.List(8, 8) {
			keys = append(keys, key.String(0))
		}
		abi.Release()
		if !page.IsSome(16) {
			return keys, nil
		}
		cursor = page.Uint64(24)
	}
}

// checkName refuses what the host would trap on. Mending the name could make two keys one.
func checkName(name string) error {
	if !utf8.ValidString(name) {
		return fmt.Errorf("%q is not UTF-8, as the name of a key or a bucket must be", name)
	}
	return nil
}

// failure is the error of a result whose payload is at this offset, or nil.
func failure(result abi.Value, payload int) error {
	if result.IsOK(0) {
		return nil
	}
	switch result.Byte(payload) {
	case noSuchStore:
		return toolcell.Fail("error", "the bucket's name is too long")
	case accessDenied:
		return toolcell.Fail("denied", "this tool was not granted that use of a key-value store")
	}
	return toolcell.Fail("error", "%s", result.String(payload+4))
}
