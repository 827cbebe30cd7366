package schema

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// Field is a struct's field as encoding/json sees it.
type Field struct {
	reflect.StructField
	// Key is its name in JSON.
	Key      string
	Required bool
	// Quoted says that its value is written inside a string.
	Quoted bool
	// depth counts the embedded structs that it lies in.
	depth int
}

// Fields lists a struct's fields, with those of embedded structs. It fails where encoding/json would lose one in silence.
func Fields(t reflect.Type, direction Direction) ([]Field, error) {
	all, err := declared([]reflect.Type{t}, direction)
	if err != nil {
		return nil, err
	}
	var visible []Field
	for _, field := range all {
		if slices.ContainsFunc(all, func(other Field) bool { return other.Key == field.Key && other.depth < field.depth }) {
			continue
		}
		if slices.ContainsFunc(visible, func(other Field) bool { return other.Key == field.Key }) {
			return nil, fmt.Errorf("two fields of %s are named %q in JSON; rename one", t, field.Key)
		}
		visible = append(visible, field)
	}
	isUnexported := func(field reflect.StructField) bool { return !field.IsExported() && !field.Anonymous }
	if visible == nil && slices.ContainsFunc(reflect.VisibleFields(t), isUnexported) {
		return nil, fmt.Errorf("JSON cannot carry %s, which has no exported field; start their names with a capital", t)
	}
	return visible, nil
}

// declared lists the fields of the last struct of a chain, in which each embeds the next.
func declared(chain []reflect.Type, direction Direction) ([]Field, error) {
	var fields []Field
	t := chain[len(chain)-1]
	for i := range t.NumField() {
		field := t.Field(i)
		tag, isTagged := field.Tag.Lookup("json")
		key, rest, _ := strings.Cut(tag, ",")
		options := strings.Split(rest, ",")
		isPointer := field.Type.Kind() == reflect.Pointer
		embedsStruct := field.Anonymous && pointee(field.Type).Kind() == reflect.Struct
		switch {
		case tag == "-":
		case embedsStruct && isPointer && !field.IsExported() && direction == Input:
			return nil, fmt.Errorf("field %s: JSON cannot fill an embedded pointer to an unexported type; embed the struct itself", field.Name)
		case embedsStruct && key == "":
			if slices.Contains(chain, pointee(field.Type)) {
				continue
			}
			promoted, err := declared(append(chain, pointee(field.Type)), direction)
			if err != nil {
				return nil, err
			}
			for _, each := range promoted {
				each.Required = each.Required && !isPointer
				fields = append(fields, each)
			}
		case !field.IsExported() && !embedsStruct:
			if isTagged {
				return nil, fmt.Errorf("field %s: JSON cannot carry an unexported field; start its name with a capital", field.Name)
			}
		case strings.ContainsFunc(key, isIllegalInKey):
			return nil, fmt.Errorf("field %s: encoding/json does not take the name %q", field.Name, key)
		default:
			mayBeAbsent := slices.Contains(options, "omitempty") || slices.Contains(options, "omitzero")
			fields = append(fields, Field{
				StructField: field,
				Key:         cmp.Or(key, field.Name),
				Required:    !mayBeAbsent && !(isPointer && direction == Input),
				Quoted:      slices.Contains(options, "string") && isScalar(pointee(field.Type)),
				depth:       len(chain),
			})
		}
	}
	return fields, nil
}

func isIllegalInKey(r rune) bool {
	isPunctuation := r < unicode.MaxASCII && unicode.IsPrint(r) && !strings.ContainsRune("\\\"'`", r)
	return !isPunctuation && !unicode.IsLetter(r) && !unicode.IsDigit(r)
}

func isScalar(t reflect.Type) bool {
	zero := reflect.Zero(t)
	return t.Kind() == reflect.Bool || t.Kind() == reflect.String || zero.CanInt() || zero.CanUint() || zero.CanFloat()
}
