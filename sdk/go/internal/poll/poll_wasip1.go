// Package poll lets a goroutine wait for the host while the others run.
//
// Go's scheduler knows nothing of WASI 0.2's pollables, and a host call that blocks stops every goroutine. So one
// goroutine polls for all that wait, and blocks only while no other can run.
package poll

import (
	"context"
	"runtime"
	"runtime/metrics"
	"sync"
	"time"
	"unsafe"

	"toolcell/internal/abi"
)

//go:wasmimport wasi:io/poll@0.2.0 poll
func importPoll(pollables *uint32, count uint32, result abi.Value)

//go:wasmimport wasi:io/poll@0.2.0 [resource-drop]pollable
func dropPollable(pollable uint32)

//go:wasmimport wasi:clocks/monotonic-clock@0.2.0 subscribe-duration
func subscribeDuration(nanoseconds uint64) uint32

// longestBlock bounds how late a Go timer fires during a wait, as the runtime does not tell when the next is due.
const longestBlock = 5 * time.Millisecond

var (
	mutex sync.Mutex
	// waiting has a channel for each pollable, to close when that is ready.
	waiting   = map[uint32]chan struct{}{}
	isRunning bool
)

// Wait returns when the pollable is ready, or with the cause that ended the context. It drops the pollable.
func Wait(ctx context.Context, pollable uint32) error {
	ready := make(chan struct{})
	mutex.Lock()
	waiting[pollable] = ready
	if !isRunning {
		isRunning = true
		go run()
	}
	mutex.Unlock()

	select {
	case <-ready:
	case <-ctx.Done():
	}

	mutex.Lock()
	defer mutex.Unlock()
	delete(waiting, pollable)
	dropPollable(pollable)
	return context.Cause(ctx)
}

func run() {
	runnable := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	for {
		runtime.Gosched()
		metrics.Read(runnable)
		patience := longestBlock
		if runnable[0].Value.Uint64() > 0 {
			patience = 0
		}
		if !wakeReady(patience) {
			return
		}
	}
}

// wakeReady polls once. It returns false, and gives up the task of polling, if nothing waits.
func wakeReady(patience time.Duration) bool {
	mutex.Lock()
	defer mutex.Unlock()
	if len(waiting) == 0 {
		isRunning = false
		return false
	}
	timer := subscribeDuration(uint64(patience))
	defer dropPollable(timer)
	pollables := []uint32{timer}
	for pollable := range waiting {
		pollables = append(pollables, pollable)
	}

	result := abi.Receive(0)
	defer abi.Release()
	importPoll(unsafe.SliceData(pollables), uint32(len(pollables)), result)
	for index := range result.List(0, 4) {
		if pollable := pollables[index.Uint32(0)]; pollable != timer {
			close(waiting[pollable])
			delete(waiting, pollable)
		}
	}
	return true
}
