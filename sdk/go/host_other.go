//go:build !wasip1

package toolcell

// Outside a component there is no host, and tools can be tested as plain functions.

func awaitCall() {}

func hostCaller() Call { return Call{} }

func hostProgress(_, _ float64, _ string) {}

func hostFolders() []Folder { return nil }
