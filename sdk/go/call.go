package toolcell

import (
	"context"
	"time"
)

// Call says who is calling, and under what terms.
type Call struct {
	// Account is empty for an anonymous caller.
	Account string
	// Tenant is the organisation whose data the caller works on, if any.
	Tenant string
	// Scopes are what the caller's token allows.
	Scopes []string
	// RequestID is the caller's id for this request, if any. It makes a good idempotency key for an outside API.
	RequestID string
	// Remaining is the time until the call is stopped. It is zero outside a component.
	Remaining time.Duration
}

// Caller says who is calling. Outside a component, the caller is anonymous.
func Caller() Call {
	return hostCaller()
}

// Progress reports progress, out of a total if that is above zero. Call it as often as you like: the host thins the
// reports out.
func Progress(done, total float64, message string) {
	hostProgress(done, total, message)
}

// callContext has the call's deadline. It is never done, since the host stops the whole instance.
type callContext struct {
	context.Context
}

func (callContext) Deadline() (time.Time, bool) {
	remaining := Caller().Remaining
	return time.Now().Add(remaining), remaining > 0
}
