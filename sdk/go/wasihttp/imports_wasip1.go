package wasihttp

import "toolcell/internal/abi"

// The cases of method and scheme that are used.
const (
	otherMethod = 9
	httpScheme  = 0
	httpsScheme = 1
)

// streamClosed is the case of stream-error for a stream's end. The other holds an error.
const streamClosed = 1

//go:wasmimport wasi:http/types@0.2.0 [constructor]fields
func newFields() uint32

//go:wasmimport wasi:http/types@0.2.0 [method]fields.append
func appendField(fields uint32, name, value string, result abi.Value)

//go:wasmimport wasi:http/types@0.2.0 [method]fields.entries
func fieldEntries(fields uint32, result abi.Value)

//go:wasmimport wasi:http/types@0.2.0 [resource-drop]fields
func dropFields(fields uint32)

//go:wasmimport wasi:http/types@0.2.0 [constructor]outgoing-request
func newRequest(fields uint32) uint32

//go:wasmimport wasi:http/types@0.2.0 [method]outgoing-request.set-method
func setMethod(request, method uint32, other string) (failed bool)

//go:wasmimport wasi:http/types@0.2.0 [method]outgoing-request.set-scheme
func setScheme(request uint32, isSome bool, scheme uint32, other string) (failed bool)

//go:wasmimport wasi:http/types@0.2.0 [method]outgoing-request.set-authority
func setAuthority(request uint32, isSome bool, authority string) (failed bool)

//go:wasmimport wasi:http/types@0.2.0 [method]outgoing-request.set-path-with-query
func setPath(request uint32, isSome bool, path string) (failed bool)

//go:wasmimport wasi:http/types@0.2.0 [method]outgoing-request.body
func requestBody(request uint32, result abi.Value)

//go:wasmimport wasi:http/types@0.2.0 [resource-drop]outgoing-request
func dropRequest(request uint32)

//go:wasmimport wasi:http/types@0.2.0 [method]outgoing-body.write
func outgoingStream(body uint32, result abi.Value)

//go:wasmimport wasi:http/types@0.2.0 [static]outgoing-body.finish
func finishBody(body uint32, hasTrailers bool, trailers uint32, result abi.Value)

//go:wasmimport wasi:http/types@0.2.0 [resource-drop]outgoing-body
func dropOutgoingBody(body uint32)

//go:wasmimport wasi:http/outgoing-handler@0.2.0 handle
func handle(request uint32, hasOptions bool, options uint32, result abi.Value)

//go:wasmimport wasi:http/types@0.2.0 [method]future-incoming-response.subscribe
func subscribeFuture(future uint32) uint32

//go:wasmimport wasi:http/types@0.2.0 [method]future-incoming-response.get
func futureResponse(future uint32, result abi.Value)

//go:wasmimport wasi:http/types@0.2.0 [resource-drop]future-incoming-response
func dropFuture(future uint32)

//go:wasmimport wasi:http/types@0.2.0 [method]incoming-response.status
func responseStatus(response uint32) uint32

//go:wasmimport wasi:http/types@0.2.0 [method]incoming-response.headers
func responseFields(response uint32) uint32

//go:wasmimport wasi:http/types@0.2.0 [method]incoming-response.consume
func responseBody(response uint32, result abi.Value)

//go:wasmimport wasi:http/types@0.2.0 [resource-drop]incoming-response
func dropResponse(response uint32)

//go:wasmimport wasi:http/types@0.2.0 [method]incoming-body.stream
func incomingStream(body uint32, result abi.Value)

//go:wasmimport wasi:http/types@0.2.0 [resource-drop]incoming-body
func dropIncomingBody(body uint32)

//go:wasmimport wasi:http/types@0.2.0 http-error-code
func httpErrorCode(streamError uint32, result abi.Value)

//go:wasmimport wasi:io/error@0.2.0 [resource-drop]error
func dropError(streamError uint32)

//go:wasmimport wasi:io/streams@0.2.0 [method]input-stream.read
func readStream(stream uint32, most uint64, result abi.Value)

//go:wasmimport wasi:io/streams@0.2.0 [method]input-stream.subscribe
func subscribeInput(stream uint32) uint32

//go:wasmimport wasi:io/streams@0.2.0 [resource-drop]input-stream
func dropInput(stream uint32)

//go:wasmimport wasi:io/streams@0.2.0 [method]output-stream.check-write
func checkWrite(stream uint32, result abi.Value)

//go:wasmimport wasi:io/streams@0.2.0 [method]output-stream.write
func writeStream(stream uint32, data *byte, length uint32, result abi.Value)

//go:wasmimport wasi:io/streams@0.2.0 [method]output-stream.subscribe
func subscribeOutput(stream uint32) uint32

//go:wasmimport wasi:io/streams@0.2.0 [resource-drop]output-stream
func dropOutput(stream uint32)
