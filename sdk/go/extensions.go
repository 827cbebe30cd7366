package toolcell

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"toolcell/internal/schema"
)

// Completer suggests values for an argument, given what was typed of it and the other arguments so far.
type Completer func(argument, typed string, others map[string]string) []string

// Resource is data that a client can read by its URI.
type Resource struct {
	Name        string
	Description string
	Title       string
	// URI may be a template: {x} stands for one path segment, and {+x} for several.
	URI      string
	MIMEType string
	Complete Completer
}

// Prompt is a list of messages that a user can choose to start from.
type Prompt struct {
	Name        string
	Description string
	Title       string
	Complete    Completer
}

// Message is one message of a prompt.
type Message struct {
	isAssistant bool
	content     Content
}

// User is a message from the user.
func User(content Content) Message {
	return Message{content: content}
}

// Assistant is a message from the assistant.
func Assistant(content Content) Message {
	return Message{isAssistant: true, content: content}
}

// AddResource adds a resource. In is a struct with a string for each variable of the URI. Call it from init.
func AddResource[In any, Body string | []byte](about Resource, read func(context.Context, In) (Body, error)) {
	run := func(variables string) (any, error) { return call(read, variables) }
	declared.resources = append(declared.resources, resource{about, reflect.TypeFor[In](), run})
}

// AddPrompt adds a prompt. In is a struct with a string for each argument. Call it from init.
func AddPrompt[In any](about Prompt, render func(context.Context, In) ([]Message, error)) {
	run := func(arguments string) ([]Message, error) { return call(render, arguments) }
	declared.prompts = append(declared.prompts, prompt{about, reflect.TypeFor[In](), run})
}

type resource struct {
	Resource
	input reflect.Type
	// run returns a string or bytes.
	run func(variables string) (any, error)
}

type prompt struct {
	Prompt
	input reflect.Type
	run   func(arguments string) ([]Message, error)
}

func findResource(name string) (resource, error) {
	for _, each := range declared.resources {
		if each.Name == name {
			return each, nil
		}
	}
	return resource{}, Fail("not_found", "there is no resource %s", name)
}

func findPrompt(name string) (prompt, error) {
	for _, each := range declared.prompts {
		if each.Name == name {
			return each, nil
		}
	}
	return prompt{}, Fail("not_found", "there is no prompt %s", name)
}

// check fails unless the fields of the resource's input are among its URI's variables.
func (r resource) check() error {
	fields, err := stringFields(r.input)
	for _, field := range fields {
		if !strings.Contains(r.URI, "{"+field.Key+"}") && !strings.Contains(r.URI, "{+"+field.Key+"}") {
			return fmt.Errorf("field %s: the URI has no variable {%s}", field.Name, field.Key)
		}
	}
	return err
}

// stringFields lists the arguments of a resource or a prompt, which always arrive as strings.
func stringFields(input reflect.Type) ([]schema.Field, error) {
	if input.Kind() != reflect.Struct {
		return nil, fmt.Errorf("its input %s is not a struct", input)
	}
	fields, err := schema.Fields(input, schema.Input)
	for _, field := range fields {
		if field.Type.Kind() != reflect.String && !field.Quoted {
			return nil, fmt.Errorf("field %s: arguments arrive as strings; make it one, or tag a number `json:\",string\"`", field.Name)
		}
	}
	return fields, err
}

func (complete Completer) suggest(argument, typed, others string) []string {
	var chosen map[string]string
	if complete == nil || json.Unmarshal([]byte(others), &chosen) != nil {
		return nil
	}
	return complete(argument, typed, chosen)
}
