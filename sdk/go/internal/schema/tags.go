package schema

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// keyword is a struct tag that sets the JSON Schema keyword of its name.
type keyword struct {
	name string
	// types are those that it applies to. None stands for all.
	types []string
	parse func(text, kind string) (any, error)
}

func keywords() []keyword {
	numbers := []string{"integer", "number"}
	text := []string{"string"}
	array := []string{"array"}
	return []keyword{
		{"description", nil, parseText},
		{"title", nil, parseText},
		{"enum", []string{"string", "integer", "number"}, parseChoices},
		{"minimum", numbers, parseNumber},
		{"maximum", numbers, parseNumber},
		{"exclusiveMinimum", numbers, parseNumber},
		{"exclusiveMaximum", numbers, parseNumber},
		{"multipleOf", numbers, parseNumber},
		{"minLength", text, parseCount},
		{"maxLength", text, parseCount},
		{"pattern", text, parseText},
		{"format", text, parseText},
		{"minItems", array, parseCount},
		{"maxItems", array, parseCount},
	}
}

// constrain adds what a field's tags say to its schema.
func constrain(node Schema, tags reflect.StructTag) error {
	for _, keyword := range keywords() {
		text, ok := tags.Lookup(keyword.name)
		if !ok {
			if strings.Contains(" "+string(tags), " "+keyword.name+`:"`) {
				return fmt.Errorf("the tag %s cannot be read; a tag's value is a Go string, so double each backslash", keyword.name)
			}
			continue
		}
		kind, _ := node["type"].(string)
		if keyword.types != nil && !slices.Contains(keyword.types, kind) {
			return fmt.Errorf("the tag %s is only for the JSON type %s", keyword.name, strings.Join(keyword.types, " or "))
		}
		value, err := keyword.parse(text, kind)
		if err != nil {
			return fmt.Errorf("the tag %s: %w", keyword.name, err)
		}
		node[keyword.name] = value
	}
	return nil
}

func parseText(text, _ string) (any, error) {
	return text, nil
}

func parseNumber(text, _ string) (any, error) {
	if _, err := strconv.ParseFloat(text, 64); err != nil || !json.Valid([]byte(text)) {
		return nil, fmt.Errorf("%q is not a number", text)
	}
	return json.Number(text), nil
}

func parseCount(text, _ string) (any, error) {
	count, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return nil, fmt.Errorf("%q is not a count", text)
	}
	return count, nil
}

func parseChoices(text, kind string) (any, error) {
	parse := parseNumber
	if kind == "string" {
		parse = parseText
	}
	var choices []any
	for each := range strings.SplitSeq(text, ",") {
		choice, err := parse(strings.TrimSpace(each), kind)
		if err != nil {
			return nil, err
		}
		choices = append(choices, choice)
	}
	return choices, nil
}
