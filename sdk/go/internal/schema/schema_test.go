package schema

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
)

type list struct {
	Next *list `json:"next" description:"The rest."`
}

type base struct {
	ID   int8 `json:"id"`
	Name int  `json:"name"`
}

type otherBase struct {
	Key int `json:"id"`
}

type colour string

func (colour) JSONSchema() map[string]any {
	return map[string]any{"type": "string", "enum": []string{"red"}}
}

func TestSchemas(t *testing.T) {
	const link = `{"anyOf":[{"$ref":"#/$defs/type1"},{"type":"null"}],"description":"The rest."}`
	for _, each := range []struct {
		value     any
		direction Direction
		want      string
	}{
		{struct{}{}, Input, `{"additionalProperties":false,"properties":{},"type":"object"}`},
		{map[int][2]bool{}, Input, `{"additionalProperties":{"items":{"type":"boolean"},"maxItems":2,"minItems":2,"type":"array"},"type":"object"}`},
		{[]netip.Addr{}, Output, `"result":{"items":{"type":"string"},"type":["array","null"]}`},
		{list{}, Output, `"properties":{"next":` + link + `},"required":["next"]`},
		{list{}, Output, `"$defs":{"type1":{"properties":{"next":`},
		{struct {
			base
			Name   string `json:"name,omitempty"`
			Hidden func() `json:"-"`
		}{}, Input, `{"id":{"maximum":127,"minimum":-128,"type":"integer"},"name":{"type":"string"}},"required":["id"]`},
		{struct{ B, A *colour }{}, Input, `{"B":{"enum":["red",null],"type":["string","null"]},"A":`},
		{struct {
			N int64 `json:",string"`
			M int   `enum:"1, 2"`
		}{}, Input, `{"N":{"type":"string"},"M":{"enum":[1,2],"type":"integer"}}`},
	} {
		root, err := Of(reflect.TypeOf(each.value), each.direction)
		got, _ := json.Marshal(root)
		if err != nil || !strings.Contains(string(got), each.want) {
			t.Errorf("%T: got %s and the error %v, want %s", each.value, got, err, each.want)
		}
	}
}

func TestWhatJSONCannotCarry(t *testing.T) {
	tagged := func(tag reflect.StructTag) reflect.Type {
		return reflect.StructOf([]reflect.StructField{{Name: "A", Type: reflect.TypeFor[string](), Tag: tag}})
	}
	twice := reflect.StructOf([]reflect.StructField{
		{Name: "Base", Type: reflect.TypeFor[base](), Anonymous: true},
		{Name: "Other", Type: reflect.TypeFor[otherBase](), Anonymous: true},
	})
	for input, want := range map[reflect.Type]string{
		reflect.TypeFor[struct{ A []struct{ B chan int } }](): "field A: field B: JSON cannot carry a chan int",
		reflect.TypeFor[struct{ A complex128 }]():             "cannot carry a complex128",
		reflect.TypeFor[map[float64]int]():                    "cannot carry the keys",
		reflect.TypeFor[struct{ A fmt.Stringer }]():           "into the interface fmt.Stringer",
		reflect.TypeFor[struct{ a int }]():                    "no exported field",
		reflect.TypeFor[struct{ *base }]():                    "embedded pointer",
		twice:                                                 `are named "id"`,
		tagged(`json:"a'b"`):                                  "does not take the name",
		tagged(`minimum:"1"`):                                 "only for the JSON type integer or number",
		tagged(`minLength:"few"`):                             `"few" is not a count`,
		tagged(`pattern:"\d"`):                                "double each backslash",
	} {
		if _, err := Of(input, Input); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want %q", input, err, want)
		}
	}
}
