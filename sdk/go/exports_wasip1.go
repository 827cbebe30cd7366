package toolcell

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"toolcell/internal/abi"
)

//go:wasmexport toolcell:capability/provider@0.1.0#describe
func exportDescribe() uint32 {
	extras, err := manifestExtras()
	if err != nil {
		crash(err)
	}
	var tools []abi.Words
	for _, each := range declared.tools {
		input, output, err := each.schemas()
		if err != nil {
			crash(fmt.Errorf("tool %s: %w", each.Name, err))
		}
		kindAndDestructive := abi.Words{uint32(each.kind) | abi.Bool(each.Destructive)[0]<<8}
		tools = append(tools, abi.Record(
			abi.String(each.Name),
			abi.String(each.Description),
			kindAndDestructive,
			abi.String(input),
			abi.OptionalString(output),
			abi.OptionalString(entryExtras(each.Title, each.Record)),
		))
	}
	return abi.Return(abi.String(declared.capability.Description), abi.List(tools), abi.OptionalString(extras))
}

//go:wasmexport toolcell:capability/provider@0.1.0#invoke
func exportInvoke(name, input string) uint32 {
	defer reportPanic()
	abi.ResumeCollector()
	output, err := invoke(name, input)
	if err != nil {
		return returnToolFailure(err)
	}
	lowered, err := lowerOutput(output)
	if err != nil {
		return returnToolFailure(fmt.Errorf("the tool's result cannot be written as JSON: %w", err))
	}
	return abi.Return(abi.OK(lowered))
}

func lowerOutput(output Output) (_ abi.Words, err error) {
	var structured string
	if output.Structured != nil {
		if structured, err = encode(output.Structured); err != nil {
			return nil, err
		}
	}
	blocks := make([]abi.Words, len(output.Content))
	for i, each := range output.Content {
		if blocks[i], err = lowerContent(each); err != nil {
			return nil, err
		}
	}
	return abi.Record(abi.OptionalString(structured), abi.List(blocks), abi.OptionalString("")), nil
}

func lowerContent(content Content) (abi.Words, error) {
	index := uint32(content.kind)
	padding := abi.Words{0, 0}
	switch content.kind {
	case textContent:
		return abi.Variant(index, abi.String(content.text), padding), nil
	case otherContent:
		block, err := content.json()
		return abi.Variant(index, abi.String(block), padding), err
	}
	return abi.Variant(index, abi.String(content.mimeType), abi.Bytes(content.data)), nil
}

func returnToolFailure(err error) uint32 {
	failure := asFailure(err)
	extras, err := failure.extras()
	if err != nil {
		crash(fmt.Errorf("the details of the failure %q cannot be written as JSON: %w", failure.Message, err))
	}
	return abi.Return(abi.Err(abi.String(failure.Code), abi.String(failure.Message), abi.OptionalString(extras)))
}

// returnFailure is for resources and prompts, whose failures have no extras.
func returnFailure(err error) uint32 {
	failure := asFailure(err)
	return abi.Return(abi.Err(abi.String(failure.Code), abi.String(failure.Message)))
}

//go:wasmexport toolcell:capability/resources@0.1.0#describe
func exportDescribeResources() uint32 {
	var entries []abi.Words
	for _, each := range declared.resources {
		if err := each.check(); err != nil {
			crash(fmt.Errorf("resource %s: %w", each.Name, err))
		}
		entries = append(entries, abi.Record(
			abi.String(each.Name),
			abi.String(each.Description),
			abi.String(each.URI),
			abi.OptionalString(each.MIMEType),
			abi.OptionalString(entryExtras(each.Title, "")),
		))
	}
	return abi.Return(abi.List(entries))
}

//go:wasmexport toolcell:capability/resources@0.1.0#read
func exportRead(name, variables string) uint32 {
	defer reportPanic()
	abi.ResumeCollector()
	found, err := findResource(name)
	if err != nil {
		return returnFailure(err)
	}
	body, err := found.run(variables)
	if err != nil {
		return returnFailure(err)
	}
	if text, ok := body.(string); ok {
		return abi.Return(abi.OK(abi.Variant(0, abi.String(text))))
	}
	return abi.Return(abi.OK(abi.Variant(1, abi.Bytes(body.([]byte)))))
}

//go:wasmexport toolcell:capability/prompts@0.1.0#describe
func exportDescribePrompts() uint32 {
	var entries []abi.Words
	for _, each := range declared.prompts {
		fields, err := stringFields(each.input)
		if err != nil {
			crash(fmt.Errorf("prompt %s: %w", each.Name, err))
		}
		var arguments []abi.Words
		for _, field := range fields {
			description := field.Tag.Get("description")
			arguments = append(arguments, abi.Record(abi.String(field.Key), abi.String(description), abi.Bool(field.Required)))
		}
		entries = append(entries, abi.Record(
			abi.String(each.Name),
			abi.String(each.Description),
			abi.List(arguments),
			abi.OptionalString(entryExtras(each.Title, "")),
		))
	}
	return abi.Return(abi.List(entries))
}

//go:wasmexport toolcell:capability/prompts@0.1.0#render
func exportRender(name, arguments string) uint32 {
	defer reportPanic()
	abi.ResumeCollector()
	found, err := findPrompt(name)
	if err != nil {
		return returnFailure(err)
	}
	messages, err := found.run(arguments)
	if err != nil {
		return returnFailure(err)
	}
	var lowered []abi.Words
	for _, each := range messages {
		content, err := each.content.json()
		if err != nil {
			return returnFailure(err)
		}
		lowered = append(lowered, abi.Record(abi.Bool(each.isAssistant), abi.String(content)))
	}
	return abi.Return(abi.OK(abi.List(lowered)))
}

//go:wasmexport toolcell:capability/completions@0.1.0#complete
func exportComplete(isResource bool, name, argument, typed, others string) uint32 {
	defer reportPanic()
	abi.ResumeCollector()
	var complete Completer
	if isResource {
		found, _ := findResource(name)
		complete = found.Complete
	} else {
		found, _ := findPrompt(name)
		complete = found.Complete
	}
	var suggestions []abi.Words
	for _, each := range complete.suggest(argument, typed, others) {
		suggestions = append(suggestions, abi.String(each))
	}
	return abi.Return(abi.List(suggestions))
}

// reportPanic prints the panic's value after the tool's own frames, since the caller sees only the end of what was printed.
func reportPanic() {
	value := recover()
	if value == nil {
		return
	}
	frames := string(debug.Stack())
	frames = frames[strings.Index(frames, "\npanic(")+1:]
	frames, _, _ = strings.Cut(frames, "\ntoolcell.call[")
	fmt.Fprintln(os.Stderr, frames)
	crash(fmt.Errorf("panic: %v", value))
}

// crash ends the instance. The host reports what it printed.
func crash(err error) {
	fmt.Fprintln(os.Stderr, "error:", err)
	os.Exit(1)
}
