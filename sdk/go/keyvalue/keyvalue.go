// Package keyvalue is the capability's key-value store, apart for each tenant.
//
// A call sees its own writes. They land together if it succeeds, and not at all if it fails; if another call changed
// what it read, it ends in `conflict` and writes nothing.
package keyvalue

import (
	"encoding/json"
	"fmt"
)

// Bucket is a named set of keys, whose values are JSON unless they are read and written as bytes.
type Bucket struct {
	handle uint32
}

// Open opens a bucket. Any name will do.
func Open(name string) (*Bucket, error) {
	return open(name)
}

// Get reads a key's value into what value points to. If the key has none, it leaves that as it is.
func (b *Bucket) Get(key string, value any) (found bool, err error) {
	data, found, err := b.GetBytes(key)
	if !found {
		return false, err
	}
	if err := json.Unmarshal(data, value); err != nil {
		return true, fmt.Errorf("the value of %q: %w", key, err)
	}
	return true, nil
}

// Set sets a key.
func (b *Bucket) Set(key string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("the value for %q: %w", key, err)
	}
	return b.SetBytes(key, data)
}

// GetBytes returns the bytes of a key, if it has any.
func (b *Bucket) GetBytes(key string) (value []byte, found bool, err error) {
	return b.get(key)
}

// SetBytes sets a key to bytes.
func (b *Bucket) SetBytes(key string, value []byte) error {
	return b.set(key, value)
}

// Delete deletes a key, if it exists.
func (b *Bucket) Delete(key string) error {
	return b.delete(key)
}

// Keys returns every key, in order.
func (b *Bucket) Keys() ([]string, error) {
	return b.keys()
}
