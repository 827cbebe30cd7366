package toolcell

import "testing"

func TestAWholeNumberIsAnInteger(t *testing.T) {
	type numbers struct{ Small, Large int64 }
	got, err := decode[numbers](`{"Small": 1.0, "Large": 9007199254740993}`)
	if want := (numbers{1, 9007199254740993}); err != nil || got != want {
		t.Errorf("got %v and the error %v, want %v", got, err, want)
	}
	if _, err := decode[numbers](`{"Small": 1.5}`); Code(err) != "invalid_input" {
		t.Errorf("got the error %v, want invalid_input", err)
	}
}
