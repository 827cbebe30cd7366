package wasihttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	"toolcell/internal/abi"
	"toolcell/internal/poll"
)

// errRefused says that the host stopped taking a request's body. The response says why.
var errRefused = errors.New("the request was refused")

// sendBody writes a request's body, and drops it. The host sends only a request whose body was finished.
func sendBody(request *http.Request, body uint32) error {
	result := abi.NewResult()
	if request.Body != nil && request.Body != http.NoBody {
		outgoingStream(body, result)
		stream := result.Uint32(4)
		written, err := io.Copy(bodyWriter{request.Context(), stream}, request.Body)
		dropOutput(stream)
		if err == nil && request.ContentLength > 0 && written != request.ContentLength {
			err = invalid(fmt.Sprintf("the body has %d bytes, but ContentLength is %d", written, request.ContentLength))
		}
		if err != nil {
			dropOutgoingBody(body)
			if errors.Is(err, errRefused) {
				return nil
			}
			return err
		}
	}
	finishBody(body, false, 0, result)
	return nil
}

type bodyWriter struct {
	ctx    context.Context
	stream uint32
}

func (w bodyWriter) Write(data []byte) (written int, _ error) {
	result := abi.NewResult()
	for written < len(data) {
		if checkWrite(w.stream, result); !result.IsOK(0) {
			return written, refused(result, 8)
		}
		room := int(min(result.Uint64(8), uint64(len(data)-written)))
		if room == 0 {
			if err := poll.Wait(w.ctx, subscribeOutput(w.stream)); err != nil {
				return written, err
			}
			continue
		}
		if writeStream(w.stream, &data[written], uint32(room), result); !result.IsOK(0) {
			return written, refused(result, 4)
		}
		written += room
	}
	return written, nil
}

// refused drops the stream-error at this offset.
func refused(result abi.Value, offset int) error {
	if result.Byte(offset) != streamClosed {
		dropError(result.Uint32(offset + 4))
	}
	return errRefused
}

// largestRead bounds the memory that the host asks for to answer one read.
const largestRead = 64 << 10

// bodyReader is a response's body. It gives its handles back at its end, at an error, or when it is closed.
type bodyReader struct {
	ctx    context.Context
	cancel context.CancelCauseFunc

	mutex  sync.Mutex
	body   uint32
	stream uint32
	// ended is what every further read returns.
	ended error
}

func newBodyReader(ctx context.Context, body uint32) *bodyReader {
	result := abi.NewResult()
	incomingStream(body, result)
	ctx, cancel := context.WithCancelCause(ctx)
	return &bodyReader{ctx: ctx, cancel: cancel, body: body, stream: result.Uint32(4)}
}

func (r *bodyReader) Read(into []byte) (int, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for r.ended == nil && len(into) > 0 {
		count, err := r.readArrived(into)
		if count > 0 {
			return count, nil
		}
		if err == nil {
			err = poll.Wait(r.ctx, subscribeInput(r.stream))
		}
		if err != nil {
			r.end(err)
		}
	}
	return 0, r.ended
}

// readArrived does not wait.
func (r *bodyReader) readArrived(into []byte) (int, error) {
	if err := context.Cause(r.ctx); err != nil {
		return 0, err
	}
	result := abi.Receive(largestRead)
	defer abi.Release()
	readStream(r.stream, uint64(min(len(into), largestRead)), result)
	if result.IsOK(0) {
		return copy(into, result.Bytes(4)), nil
	}
	if result.Byte(4) == streamClosed {
		return 0, io.EOF
	}
	streamError := result.Uint32(8)
	defer dropError(streamError)
	if httpErrorCode(streamError, result); result.IsSome(0) {
		return 0, failure(result.Byte(8))
	}
	return 0, failure(responseIncomplete)
}

// Close also ends a read that waits in another goroutine.
func (r *bodyReader) Close() error {
	r.cancel(http.ErrBodyReadAfterClose)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.ended == nil {
		r.end(http.ErrBodyReadAfterClose)
	}
	return nil
}

func (r *bodyReader) end(why error) {
	r.ended = why
	r.cancel(why)
	dropInput(r.stream)
	dropIncomingBody(r.body)
}
