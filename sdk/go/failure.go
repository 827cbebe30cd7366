package toolcell

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"strings"
	"syscall"

	"toolcell/internal/linked"
)

// Failure is an error that the caller gets with a code. It may be wrapped in others, whose words the caller then sees.
type Failure struct {
	// Code is a short word for programs, such as "not_found".
	Code string
	// Message should say what to do about it.
	Message string
	// Retryable says that the same call may succeed later.
	Retryable bool
	// Details is data for programs.
	Details any
}

// Fail returns a [Failure] with a formatted message.
func Fail(code, format string, args ...any) error {
	return &Failure{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (f *Failure) Error() string {
	return f.Message
}

// Is makes a denied request or key an fs.ErrPermission, as a denied file is.
func (f *Failure) Is(target error) bool {
	return f.Code == "denied" && target == fs.ErrPermission
}

// Code is the code that the caller would get for an error, such as "denied". It is empty for nil.
func Code(err error) string {
	if err == nil {
		return ""
	}
	return asFailure(err).Code
}

func asFailure(err error) Failure {
	failure := Failure{Code: "error", Message: err.Error()}
	var own *Failure
	switch {
	case errors.As(err, &own):
		failure.Code = own.Code
		failure.Retryable = own.Retryable
		failure.Details = own.Details
	case wraps(err, "*net.OpError") || wraps(err, "*net.DNSError"):
		failure.Code = "network"
		failure.Message += "; " + noSockets()
	case errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS):
		failure.Code = "denied"
		failure.Message += "; " + notGranted(err)
	case errors.Is(err, fs.ErrNotExist):
		failure.Code = "not_found"
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		failure.Code = "full"
	case errors.Is(err, context.DeadlineExceeded):
		failure.Code = "timeout"
		failure.Retryable = true
	case wraps(err, "*url.Error") && !errors.Is(err, context.Canceled):
		// What goes wrong once a request has reached the transport is a Failure.
		failure.Code = "invalid_request"
	}
	return failure
}

// wraps finds an error by the name of its type, so that a project without a network does not link those packages.
func wraps(err error, name string) bool {
	for ; err != nil; err = errors.Unwrap(err) {
		if reflect.TypeOf(err).String() == name {
			return true
		}
	}
	return false
}

func noSockets() string {
	if linked.HTTP {
		return "a tool has no sockets, so its author must send requests through http.DefaultTransport or wasihttp.Transport"
	}
	return `a tool has no sockets; for net/http, its author must import _ "toolcell/wasihttp"`
}

func notGranted(err error) string {
	var file *fs.PathError
	if errors.As(err, &file) && strings.HasPrefix(file.Path+"/", "/tmp/") && !declared.capability.Scratch {
		return "for temporary files, the tool's author must set Scratch in toolcell.Capability"
	}
	return "this tool was not granted that"
}

// extras is the failure's JSON beside its code and message.
func (f *Failure) extras() (string, error) {
	return encode(struct {
		Retryable bool `json:"retryable,omitempty"`
		Details   any  `json:"details,omitempty"`
	}{f.Retryable, f.Details})
}
