package wasihttp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"toolcell/internal/abi"
	"toolcell/internal/linked"
	"toolcell/internal/poll"
)

// The default transport stays an *http.Transport, since libraries assert that it is one.
func init() {
	linked.HTTP = true
	standard := http.DefaultTransport.(*http.Transport)
	// This keeps net/http's own HTTP/2 from claiming https.
	standard.TLSNextProto = map[string]func(string, *tls.Conn) http.RoundTripper{}
	standard.RegisterProtocol("http", transport{})
	standard.RegisterProtocol("https", transport{})
	// A clone has no registered protocols, and would dial.
	standard.DialContext = func(_ context.Context, network, _ string) (net.Conn, error) {
		return nil, &net.OpError{Op: "dial", Net: network, Err: errors.ErrUnsupported}
	}
}

// slots bounds the requests that await their headers. The host sends fewer at once, and limits a call's handles.
var slots = make(chan struct{}, 32)

type transport struct{}

func (transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Body != nil {
		defer request.Body.Close()
	}
	ctx := request.Context()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}

	head, err := lowerHead(request)
	if err != nil {
		return nil, err
	}
	result := abi.NewResult()
	requestBody(head, result)
	body := result.Uint32(4)
	handle(head, false, 0, result)
	if !result.IsOK(0) {
		dropOutgoingBody(body)
		return nil, failure(result.Byte(8))
	}
	future := result.Uint32(8)
	defer dropFuture(future)

	if err := sendBody(request, body); err != nil {
		return nil, err
	}
	if err := poll.Wait(ctx, subscribeFuture(future)); err != nil {
		return nil, err
	}
	// It is ready, and asked for once, so the option and the outer result hold the inner one.
	futureResponse(future, result)
	if !result.IsOK(16) {
		return nil, failure(result.Byte(24))
	}
	return liftResponse(request, result.Uint32(24)), nil
}

func lowerHead(request *http.Request) (uint32, error) {
	url := request.URL
	if request.Host != "" && request.Host != url.Host {
		return 0, invalid("a request's Host cannot differ from its URL's")
	}
	if len(request.Trailer) > 0 || request.Header.Get("Upgrade") != "" {
		return 0, invalid("a request cannot have trailers or ask for an upgrade")
	}
	fields, err := lowerHeader(request.Header)
	if err != nil {
		return 0, err
	}
	scheme := uint32(httpScheme)
	if url.Scheme == "https" {
		scheme = httpsScheme
	}
	head := newRequest(fields)
	if setMethod(head, otherMethod, cmp.Or(request.Method, http.MethodGet)) ||
		setScheme(head, true, scheme, "") ||
		setAuthority(head, true, abi.WellFormed(url.Host)) ||
		setPath(head, true, escapeNonASCII(url.RequestURI())) {
		dropRequest(head)
		return 0, invalid("the method or the URL is malformed; write a host in ASCII, and escape a query")
	}
	return head, nil
}

// escapeNonASCII escapes what net/url leaves as it is in a query.
func escapeNonASCII(path string) string {
	var escaped strings.Builder
	for _, each := range []byte(path) {
		if each < utf8.RuneSelf {
			escaped.WriteByte(each)
		} else {
			fmt.Fprintf(&escaped, "%%%X", each)
		}
	}
	return escaped.String()
}

func lowerHeader(header http.Header) (uint32, error) {
	fields := newFields()
	result := abi.NewResult()
	for name, values := range header {
		if isAboutConnection(name) {
			continue
		}
		for _, value := range values {
			if appendField(fields, name, value, result); !result.IsOK(0) {
				dropFields(fields)
				return 0, invalid("the header " + name + " is not allowed")
			}
		}
	}
	return fields, nil
}

// isAboutConnection reports whether a header is the host's to set, as the connection is its own.
func isAboutConnection(name string) bool {
	switch strings.ToLower(name) {
	case "connection", "content-length", "host", "keep-alive", "proxy-connection", "transfer-encoding":
		return true
	}
	return false
}

func liftResponse(request *http.Request, incoming uint32) *http.Response {
	defer dropResponse(incoming)
	status := int(responseStatus(incoming))
	header := liftHeader(responseFields(incoming))
	length, err := strconv.ParseInt(header.Get("Content-Length"), 10, 64)
	if err != nil {
		length = -1
	}
	result := abi.NewResult()
	responseBody(incoming, result)
	return &http.Response{
		Status:        strconv.Itoa(status) + " " + http.StatusText(status),
		StatusCode:    status,
		Proto:         "HTTP/1.1",
		ProtoMajor:    1,
		ProtoMinor:    1,
		Header:        header,
		Body:          newBodyReader(request.Context(), result.Uint32(4)),
		ContentLength: length,
		Request:       request,
	}
}

// largestHeader is what the host's limit on a set of headers comes to, at most, as a list.
const largestHeader = 256 << 10

func liftHeader(fields uint32) http.Header {
	defer dropFields(fields)
	entries := abi.Receive(largestHeader)
	defer abi.Release()
	fieldEntries(fields, entries)
	header := http.Header{}
	for entry := range entries.List(0, 16) {
		header.Add(entry.String(0), entry.String(8))
	}
	return header
}
