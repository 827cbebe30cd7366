// Package toolcell makes a Toolcell capability of ordinary typed functions.
//
//	type greeting struct {
//		Name string `json:"name" description:"Who to greet."`
//	}
//
//	func greet(_ context.Context, in greeting) (string, error) {
//		return "Hello, " + in.Name + "!", nil
//	}
//
//	func init() {
//		toolcell.Describe(toolcell.Capability{Description: "Greetings."})
//		toolcell.Query(toolcell.Tool{Name: "greet", Description: "Greets someone by name."}, greet)
//	}
//
//	func main() {}
//
// Every call runs in a fresh instance: init runs each time, and main never does. Files and variables are those of
// package os. See also the packages toolcell/wasihttp and toolcell/keyvalue.
package toolcell

import (
	"errors"
	"slices"
	_ "time/tzdata" // A guest has no zone files for time.LoadLocation to read.

	"toolcell/internal/linked"
)

// Capability is what a component says of itself.
type Capability struct {
	Name        string
	Version     string
	Description string
	// Needs are shown to whoever adds the component. They grant nothing.
	Needs []Need
	// Scratch asks for a private, empty /tmp in each call, as os.CreateTemp needs.
	Scratch bool
}

// declared is all that the project's init functions have added.
var declared struct {
	capability Capability
	tools      []tool
	resources  []resource
	prompts    []prompt
}

// Describe sets what the component says of itself. Call it once, from init.
func Describe(capability Capability) {
	declared.capability = capability
	awaitCall()
}

// manifestExtras checks the declarations as a whole, and returns the manifest's extras.
func manifestExtras() (string, error) {
	capability := declared.capability
	switch {
	case len(declared.tools)+len(declared.resources)+len(declared.prompts) == 0:
		return "", errors.New("there are no tools; call toolcell.Query, toolcell.Action or toolcell.Job from init, as main never runs")
	case capability.Description == "":
		return "", errors.New("the capability has no description; call toolcell.Describe from init")
	case !linked.HTTP && slices.ContainsFunc(capability.Needs, func(need Need) bool { return need.facts.Kind == "url" }):
		return "", errors.New(`the capability needs a URL, but net/http can send nothing until you import _ "toolcell/wasihttp"`)
	}
	return encode(struct {
		Name    string `json:"name,omitempty"`
		Version string `json:"version,omitempty"`
		Needs   []Need `json:"needs,omitempty"`
		Scratch bool   `json:"scratch,omitempty"`
		// Go picks a path's folder by a prefix of its text. Without a slash after /data, it would take /database for /data/base.
		FolderSlashes bool `json:"folder_slashes"`
	}{capability.Name, capability.Version, capability.Needs, capability.Scratch, true})
}
