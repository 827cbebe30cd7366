// Package wasihttp makes net/http send its requests through the host, to the URLs that the policy grants.
//
//	import _ "toolcell/wasihttp"
//
// After that import, http.Get and every http.Client without a Transport of its own work as usual. The error of a
// request that is not granted is an fs.ErrPermission. Outside a component, the package changes nothing.
package wasihttp

import "net/http"

// Transport is for a library that asks for one, and would otherwise make its own, which needs sockets.
var Transport http.RoundTripper = http.DefaultTransport
