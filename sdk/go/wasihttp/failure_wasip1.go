package wasihttp

import (
	"fmt"

	"toolcell"
)

// The cases of wasi:http's error-code that Toolcell gives.
const (
	dnsError                  = 1
	destinationIPProhibited   = 4
	connectionRefused         = 6
	connectionTimeout         = 8
	connectionLimitReached    = 11
	tlsCertificateError       = 13
	requestDenied             = 15
	requestBodySize           = 17
	requestURIInvalid         = 19
	responseIncomplete        = 25
	responseHeaderSectionSize = 26
	responseBodySize          = 28
	responseContentCoding     = 32
	protocolError             = 35
)

func failure(code byte) error {
	switch code {
	case requestDenied:
		return toolcell.Fail("denied", "this tool was not granted that request")
	case destinationIPProhibited:
		return toolcell.Fail("denied", "the host is at a private address, which this tool was not granted")
	case requestURIInvalid:
		return invalid("the URL is malformed")
	case requestBodySize:
		return invalid("the request's body is too large")
	case dnsError:
		return network("the host's name is not known", true)
	case connectionRefused, connectionTimeout:
		return network("the server cannot be reached", true)
	case connectionLimitReached:
		return network("the tool has sent too many requests, or has too many open", false)
	case tlsCertificateError:
		return network("the server's certificate is not trusted", false)
	case responseIncomplete:
		return network("the response was cut short", false)
	case responseHeaderSectionSize, responseBodySize:
		return network("the response is too large", false)
	case responseContentCoding:
		return network("the response is compressed in a way that the host cannot check", false)
	case protocolError:
		return network("the server did not answer in HTTP", false)
	}
	return network(fmt.Sprintf("the request failed with case %d of wasi:http's error-code", code), false)
}

func invalid(message string) error {
	return &toolcell.Failure{Code: "invalid_request", Message: message}
}

func network(message string, retryable bool) error {
	return &toolcell.Failure{Code: "network", Message: message, Retryable: retryable}
}
