// Package linked tells the SDK which of its optional packages a project imports.
package linked

// HTTP is set by toolcell/wasihttp.
var HTTP bool
