package toolcell

import (
	"encoding/json"
	"errors"
	"math"
	"strings"
)

func encode(value any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n"), err
}

// decode reads a call's arguments.
func decode[In any](text string) (In, error) {
	var in In
	err := json.Unmarshal([]byte(text), &in)
	if mismatch := new(json.UnmarshalTypeError); errors.As(err, &mismatch) {
		in = *new(In)
		err = decodeWholeNumbers(text, &in)
	}
	if err != nil {
		return in, Fail("invalid_input", "%v", err)
	}
	return in, nil
}

// decodeWholeNumbers takes 1.0 for an integer, as JSON Schema does and encoding/json does not.
func decodeWholeNumbers(text string, into any) error {
	var value any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	rewritten, err := json.Marshal(withWholeNumbers(value))
	if err != nil {
		return err
	}
	return json.Unmarshal(rewritten, into)
}

func withWholeNumbers(value any) any {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			value[i] = withWholeNumbers(item)
		}
	case map[string]any:
		for key, item := range value {
			value[key] = withWholeNumbers(item)
		}
	case json.Number:
		if number, err := value.Float64(); err == nil && number == math.Trunc(number) && math.Abs(number) < 1<<53 {
			return int64(number)
		}
	}
	return value
}
