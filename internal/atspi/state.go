package atspi

import "context"

// State is a set of AT-SPI's states.
type State uint64

// The states that berth looks at, by AT-SPI's numbers.
const (
	Active        State = 1 << 1
	Busy          State = 1 << 3
	Checked       State = 1 << 4
	Defunct       State = 1 << 6
	Editable      State = 1 << 7
	Expandable    State = 1 << 9
	Expanded      State = 1 << 10
	Focusable     State = 1 << 11
	Focused       State = 1 << 12
	Modal         State = 1 << 16
	MultiLine     State = 1 << 17
	Pressed       State = 1 << 20
	Selected      State = 1 << 23
	Sensitive     State = 1 << 24
	Showing       State = 1 << 25
	Visible       State = 1 << 30
	Indeterminate State = 1 << 32
	Required      State = 1 << 33
	Invalid       State = 1 << 36
)

// Has reports whether s has all of other.
func (s State) Has(other State) bool { return s&other == other }

// Words names what is worth saying of an element in the state.
func (s State) Words() (words []string) {
	for _, state := range [...]struct {
		word string
		is   bool
	}{
		{"hidden", !s.Has(Showing)},
		{"disabled", !s.Has(Sensitive)},
		{"active", s.Has(Active)},
		{"modal", s.Has(Modal)},
		{"busy", s.Has(Busy)},
		{"focused", s.Has(Focused)},
		{"editable", s.Has(Editable)},
		{"checked", s.Has(Checked)},
		{"mixed", s.Has(Indeterminate)},
		{"pressed", s.Has(Pressed)},
		{"selected", s.Has(Selected)},
		{"expanded", s.Has(Expanded)},
		{"collapsed", s.Has(Expandable) && !s.Has(Expanded)},
		{"required", s.Has(Required)},
		{"invalid", s.Has(Invalid)},
	} {
		if state.is {
			words = append(words, state.word)
		}
	}
	return words
}

// State returns the element's.
func (e Element) State(ctx context.Context) (s State, _ error) {
	words, err := call[[]uint32](ctx, e, "Accessible.GetState")
	for i, word := range words[:min(len(words), 2)] {
		s |= State(word) << (32 * i)
	}
	return s, err
}
