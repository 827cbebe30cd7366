package toolcell

import (
	"encoding/json"
	"time"

	"toolcell/internal/abi"
)

//go:wasmimport toolcell:capability/host@0.1.0 context
func importContext(result abi.Value)

//go:wasmimport toolcell:capability/host@0.1.0 progress
func importProgress(done float64, hasTotal bool, total float64, hasMessage bool, message string)

//go:wasmimport wasi:filesystem/preopens@0.2.0 get-directories
func importDirectories(result abi.Value)

//go:wasmimport wasi:filesystem/types@0.2.0 [method]descriptor.get-flags
func importFlags(descriptor uint32, result abi.Value)

//go:wasmimport wasi:filesystem/types@0.2.0 [resource-drop]descriptor
func dropDescriptor(descriptor uint32)

// The bits of descriptor-flags.
const (
	mayRead         = 1 << 0
	mayMutateFolder = 1 << 5
)

// awaitCall prepares for an export's arguments. It runs as late in the program's start as the SDK can.
func awaitCall() {
	abi.PauseCollector()
}

// largestCall has room for the most scopes that a token may have.
const largestCall = 256 << 10

func hostCaller() Call {
	record := abi.Receive(largestCall)
	defer abi.Release()
	importContext(record)
	call := Call{Account: record.OptionalString(0), Tenant: record.OptionalString(12)}
	for scope := range record.List(24, 8) {
		call.Scopes = append(call.Scopes, scope.String(0))
	}
	var extras struct {
		RequestID   string `json:"request_id"`
		RemainingMS int64  `json:"remaining_ms"`
	}
	if json.Unmarshal([]byte(record.OptionalString(32)), &extras) == nil {
		call.RequestID = extras.RequestID
		call.Remaining = time.Duration(extras.RemainingMS) * time.Millisecond
	}
	return call
}

func hostProgress(done, total float64, message string) {
	importProgress(done, total > 0, total, message != "", abi.WellFormed(message))
}

func hostFolders() []Folder {
	var folders []Folder
	directories := abi.Receive(0)
	defer abi.Release()
	importDirectories(directories)
	for directory := range directories.List(0, 12) {
		descriptor := directory.Uint32(0)
		flags := abi.NewResult()
		importFlags(descriptor, flags)
		dropDescriptor(descriptor)
		if flags.IsOK(0) && flags.Byte(1)&mayRead != 0 {
			folders = append(folders, Folder{Path: directory.String(4), Writable: flags.Byte(1)&mayMutateFolder != 0})
		}
	}
	return folders
}
