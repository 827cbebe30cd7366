//go:build !wasip1

package keyvalue

import "errors"

var errNoStore = errors.New("there is no key-value store outside a component; use `toolcell test`")

func open(string) (*Bucket, error) { return nil, errNoStore }

func (*Bucket) get(string) ([]byte, bool, error) { return nil, false, errNoStore }

func (*Bucket) set(string, []byte) error { return errNoStore }

func (*Bucket) delete(string) error { return errNoStore }

func (*Bucket) keys() ([]string, error) { return nil, errNoStore }
