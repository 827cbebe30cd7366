package main

import (
	"context"

	"toolcell"
	// For net/http, also import _ "toolcell/wasihttp".
)

type greeting struct {
	Name string `json:"name" description:"Who to greet."`
}

func greet(_ context.Context, in greeting) (string, error) {
	return "Hello, " + in.Name + "!", nil
}

func init() {
	toolcell.Describe(toolcell.Capability{
		Name:        "__NAME__",
		Version:     "0.1.0",
		Description: "What __NAME__ is for, in a sentence.",
		// Ask for what the tools use, such as toolcell.NeedURL("https://api.example.com/", "why").
		Needs: []toolcell.Need{},
	})
	toolcell.Query(toolcell.Tool{Name: "greet", Description: "Greets someone by name."}, greet)
}

// Go needs a main, but the host never runs it.
func main() {}
