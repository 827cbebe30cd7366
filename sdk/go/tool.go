package toolcell

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"toolcell/internal/schema"
)

// Tool is what callers are told of a function.
type Tool struct {
	Name        string
	Description string
	// Title is a name for people.
	Title string
	// Destructive says that a call may delete or overwrite, so that by default it needs approval.
	Destructive bool
	// Record is a suggested wording of a call, such as "Delete {id}".
	Record string
}

// Query adds a tool that only reads. Call it from init.
//
// In is a struct, whose fields and tags give the input's schema. Out is a string (text), [Done], [Output], or any
// other type that JSON can carry (structured output, with a schema).
func Query[In, Out any](about Tool, run func(context.Context, In) (Out, error)) {
	addTool(queryKind, about, run)
}

// Action adds a tool that may write. It is otherwise like [Query].
func Action[In, Out any](about Tool, run func(context.Context, In) (Out, error)) {
	addTool(actionKind, about, run)
}

// Job adds a tool that may write, may run long, and can run as a task. It is otherwise like [Query].
func Job[In, Out any](about Tool, run func(context.Context, In) (Out, error)) {
	addTool(jobKind, about, run)
}

// toolKind has the order of `kind` in capability.wit.
type toolKind uint32

const (
	queryKind toolKind = iota
	actionKind
	jobKind
)

type tool struct {
	Tool
	kind   toolKind
	input  reflect.Type
	output reflect.Type
	run    func(input string) (Output, error)
}

// addTool runs in every call, so it leaves schemas to `describe`.
func addTool[In, Out any](kind toolKind, about Tool, run func(context.Context, In) (Out, error)) {
	declared.tools = append(declared.tools, tool{
		Tool:   about,
		kind:   kind,
		input:  reflect.TypeFor[In](),
		output: reflect.TypeFor[Out](),
		run: func(input string) (Output, error) {
			out, err := call(run, input)
			if err != nil {
				return Output{}, err
			}
			return asOutput(&out)
		},
	})
}

func call[In, Out any](run func(context.Context, In) (Out, error), input string) (out Out, err error) {
	in, err := decode[In](input)
	if err != nil {
		return out, err
	}
	return run(callContext{context.Background()}, in)
}

// asOutput takes a pointer to what a tool returned, so that encoding/json finds methods with pointer receivers.
func asOutput(returned any) (Output, error) {
	switch out := returned.(type) {
	case *string:
		return Output{Content: []Content{Text(*out)}}, nil
	case *Done:
		return Output{Content: []Content{Text("Done.")}}, nil
	case *Output:
		return *out, nil
	}
	value := reflect.ValueOf(returned).Elem()
	switch {
	case !schema.IsObject(value.Type(), schema.Output):
		return Output{Structured: map[string]any{"result": returned}}, nil
	case value.Kind() == reflect.Map && value.IsNil():
		return Output{Structured: json.RawMessage("{}")}, nil
	case value.Kind() == reflect.Pointer && value.IsNil():
		return Output{}, errors.New("the tool returned neither a result nor an error")
	}
	return Output{Structured: returned}, nil
}

func invoke(name, input string) (Output, error) {
	for _, each := range declared.tools {
		if each.Name == name {
			return each.run(input)
		}
	}
	return Output{}, Fail("unknown_tool", "there is no tool %s", name)
}

// schemas returns the tool's schemas as JSON. That of its output is empty unless the output is structured.
func (t tool) schemas() (input, output string, err error) {
	if t.Description == "" {
		return "", "", errors.New("it has no Description")
	}
	if !schema.IsObject(t.input, schema.Input) {
		return "", "", fmt.Errorf("its input %s is not an object in JSON; take a struct with a field for each argument", t.input)
	}
	if input, err = schemaText(t.input, schema.Input); err != nil {
		return "", "", fmt.Errorf("its input %s: %w", t.input, err)
	}
	switch t.output {
	case reflect.TypeFor[string](), reflect.TypeFor[Done](), reflect.TypeFor[Output]():
	case reflect.TypeFor[*Output](), reflect.TypeFor[Content](), reflect.TypeFor[[]Content]():
		return "", "", fmt.Errorf("it returns %s; return a toolcell.Output", t.output)
	default:
		if output, err = schemaText(t.output, schema.Output); err != nil {
			return "", "", fmt.Errorf("its result %s: %w", t.output, err)
		}
	}
	return input, output, nil
}

func schemaText(t reflect.Type, direction schema.Direction) (string, error) {
	root, err := schema.Of(t, direction)
	if err != nil {
		return "", err
	}
	return encode(root)
}

// entryExtras is the JSON of what a tool, a resource or a prompt may have beside its description.
func entryExtras(title, record string) string {
	// Strings can always be encoded.
	extras, _ := encode(struct {
		Title  string `json:"title,omitempty"`
		Record string `json:"record,omitempty"`
	}{title, record})
	return extras
}
