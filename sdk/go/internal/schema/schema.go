// Package schema derives the JSON Schema of what encoding/json reads into a type, or writes for it.
package schema

import (
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"
)

// Schema is one node of a JSON Schema.
type Schema = map[string]any

// Direction says whether values are read or written. A nil slice, for one, matters only when written.
type Direction bool

const (
	Input  Direction = false
	Output Direction = true
)

// selfDescribing is a type that gives its own schema.
type selfDescribing interface {
	JSONSchema() map[string]any
}

// IsObject reports whether every value of the type is a JSON object, but for nil.
func IsObject(t reflect.Type, direction Direction) bool {
	t = pointee(t)
	if direction.hasJSONMethod(t) || direction.hasTextMethod(t) {
		return implements[selfDescribing](t) && ownSchema(t)["type"] == "object"
	}
	return t.Kind() == reflect.Struct || t.Kind() == reflect.Map
}

// Of returns the schema of an object. A type that is not one becomes the member "result" of one.
func Of(t reflect.Type, direction Direction) (Schema, error) {
	b := builder{direction: direction, names: map[reflect.Type]string{}, definitions: Schema{}}
	isObject := IsObject(t, direction)
	build := b.nullable
	if isObject {
		build = b.inline
	}
	root, err := build(t)
	if err != nil {
		return nil, err
	}
	if !isObject {
		root = Schema{"type": "object", "properties": Schema{"result": root}, "required": []string{"result"}}
	}
	// Defining one type may name further ones.
	for i := 0; i < len(b.recursive); i++ {
		each := b.recursive[i]
		if b.definitions[b.names[each]], err = b.inline(each); err != nil {
			return nil, err
		}
		root["$defs"] = b.definitions
	}
	return root, nil
}

type builder struct {
	direction Direction
	// open holds the types that are being built, outermost first.
	open []reflect.Type
	// recursive holds the types that contain themselves, which names and definitions describe.
	recursive   []reflect.Type
	names       map[reflect.Type]string
	definitions Schema
}

// nullable is the schema of a value that may be nil.
func (b *builder) nullable(t reflect.Type) (Schema, error) {
	node, err := b.value(t)
	if err != nil || !b.direction.admitsNull(t) {
		return node, err
	}
	return orNull(node), nil
}

// value is the schema of a value that is not nil.
func (b *builder) value(t reflect.Type) (Schema, error) {
	t = pointee(t)
	if !slices.Contains(b.open, t) || t.Name() == "" {
		return b.inline(t)
	}
	if b.names[t] == "" {
		b.recursive = append(b.recursive, t)
		// A Go name may be shared between packages, and hold characters that a reference cannot.
		b.names[t] = "type" + strconv.Itoa(len(b.recursive))
	}
	return Schema{"$ref": "#/$defs/" + b.names[t]}, nil
}

func (b *builder) inline(t reflect.Type) (Schema, error) {
	t = pointee(t)
	switch {
	case implements[selfDescribing](t):
		return ownSchema(t), nil
	case t == reflect.TypeFor[time.Time]():
		return Schema{"type": "string", "format": "date-time"}, nil
	case t == reflect.TypeFor[time.Duration]():
		return Schema{"type": "integer", "description": "In nanoseconds."}, nil
	case t == reflect.TypeFor[json.Number]():
		return Schema{"type": "number"}, nil
	case b.direction.hasJSONMethod(t):
		return Schema{}, nil
	case b.direction.hasTextMethod(t):
		return Schema{"type": "string"}, nil
	}
	b.open = append(b.open, t)
	defer func() { b.open = b.open[:len(b.open)-1] }()

	switch t.Kind() {
	case reflect.Bool:
		return Schema{"type": "boolean"}, nil
	case reflect.String:
		return Schema{"type": "string"}, nil
	case reflect.Float32, reflect.Float64:
		return Schema{"type": "number"}, nil
	case reflect.Int, reflect.Int64:
		return Schema{"type": "integer"}, nil
	case reflect.Uint, reflect.Uint64, reflect.Uintptr:
		return Schema{"type": "integer", "minimum": 0}, nil
	case reflect.Int8, reflect.Int16, reflect.Int32:
		half := int64(1) << (t.Bits() - 1)
		return Schema{"type": "integer", "minimum": -half, "maximum": half - 1}, nil
	case reflect.Uint8, reflect.Uint16, reflect.Uint32:
		return Schema{"type": "integer", "minimum": 0, "maximum": int64(1)<<t.Bits() - 1}, nil
	case reflect.Slice, reflect.Array:
		return b.array(t)
	case reflect.Map:
		return b.dictionary(t)
	case reflect.Struct:
		return b.object(t)
	case reflect.Interface:
		if b.direction == Input && t.NumMethod() > 0 {
			return nil, fmt.Errorf("JSON cannot be read into the interface %s; use a concrete type", t)
		}
		if t == reflect.TypeFor[error]() {
			return nil, fmt.Errorf("JSON would lose the message of an error; use a string")
		}
		return Schema{}, nil
	}
	return nil, fmt.Errorf("JSON cannot carry a %s; use another type, or leave the field out with `json:\"-\"`", t)
}

func (b *builder) array(t reflect.Type) (Schema, error) {
	item := t.Elem()
	isByte := item.Kind() == reflect.Uint8 && !b.direction.hasJSONMethod(item) && !b.direction.hasTextMethod(item)
	if t.Kind() == reflect.Slice && isByte {
		return Schema{"type": "string", "contentEncoding": "base64"}, nil
	}
	items, err := b.nullable(item)
	node := Schema{"type": "array", "items": items}
	if t.Kind() == reflect.Array {
		node["minItems"] = t.Len()
		node["maxItems"] = t.Len()
	}
	return node, err
}

func (b *builder) dictionary(t reflect.Type) (Schema, error) {
	key := reflect.Zero(t.Key())
	if key.Kind() != reflect.String && !key.CanInt() && !key.CanUint() && !b.direction.hasTextMethod(t.Key()) {
		return nil, fmt.Errorf("JSON cannot carry the keys of a %s; use strings or integers", t)
	}
	values, err := b.nullable(t.Elem())
	return Schema{"type": "object", "additionalProperties": values}, err
}

func (b *builder) object(t reflect.Type) (Schema, error) {
	fields, err := Fields(t, b.direction)
	if err != nil {
		return nil, err
	}
	members := properties{}
	var required []string
	for _, field := range fields {
		node, err := b.field(field)
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", field.Name, err)
		}
		members = append(members, property{field.Key, node})
		if field.Required {
			required = append(required, field.Key)
		}
	}
	node := Schema{"type": "object", "properties": members}
	if required != nil {
		node["required"] = required
	}
	if b.direction == Input {
		node["additionalProperties"] = false
	}
	return node, nil
}

func (b *builder) field(field Field) (Schema, error) {
	node, err := b.value(field.Type)
	if err != nil {
		return nil, err
	}
	if field.Quoted {
		node = Schema{"type": "string"}
	}
	if err := constrain(node, field.Tag); err != nil {
		return nil, err
	}
	if b.direction.admitsNull(field.Type) {
		return orNull(node), nil
	}
	return node, nil
}

func orNull(node Schema) Schema {
	kind, hasOneType := node["type"].(string)
	switch {
	case hasOneType:
		node["type"] = []string{kind, "null"}
		if values, ok := node["enum"]; ok {
			node["enum"] = append(asList(values), nil)
		}
	case len(node) > 0:
		either := Schema{"anyOf": []Schema{node, {"type": "null"}}}
		if description, ok := node["description"]; ok {
			either["description"] = description
			delete(node, "description")
		}
		return either
	}
	return node
}

// asList copies a slice of any type.
func asList(slice any) (list []any) {
	for _, item := range reflect.ValueOf(slice).Seq2() {
		list = append(list, item.Interface())
	}
	return list
}

func (d Direction) admitsNull(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer || d == Output && (t.Kind() == reflect.Slice || t.Kind() == reflect.Map)
}

func (d Direction) hasJSONMethod(t reflect.Type) bool {
	if d == Input {
		return implements[json.Unmarshaler](t)
	}
	return implements[json.Marshaler](t)
}

func (d Direction) hasTextMethod(t reflect.Type) bool {
	if d == Input {
		return implements[encoding.TextUnmarshaler](t)
	}
	return implements[encoding.TextMarshaler](t)
}

// implements reports whether a type, or a pointer to it, has an interface's methods.
func implements[Interface any](t reflect.Type) bool {
	return reflect.PointerTo(pointee(t)).Implements(reflect.TypeFor[Interface]())
}

// ownSchema is a copy, which tags may change.
func ownSchema(t reflect.Type) Schema {
	node := Schema{}
	maps.Copy(node, reflect.New(t).Interface().(selfDescribing).JSONSchema())
	return node
}

func pointee(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// properties is a JSON object that keeps the order of a struct's fields, as a form shows them.
type properties []property

type property struct {
	key  string
	node Schema
}

func (members properties) MarshalJSON() ([]byte, error) {
	text := []byte{'{'}
	for i, member := range members {
		pair, err := json.Marshal(Schema{member.key: member.node})
		if err != nil {
			return nil, err
		}
		if i > 0 {
			text = append(text, ',')
		}
		text = append(text, pair[1:len(pair)-1]...)
	}
	return append(text, '}'), nil
}
