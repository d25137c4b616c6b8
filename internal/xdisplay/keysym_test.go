package xdisplay

import (
	"slices"
	"testing"
)

func TestChordsAreReadAsPeopleAndXWriteThem(t *testing.T) {
	const ctrl, shift, super = 0xffe3, 0xffe1, 0xffeb
	for chord, want := range map[string][]Keysym{
		"a": {'a'}, "A": {'A'}, "Ctrl+S": {ctrl, 's'}, "ctrl + shift + t": {ctrl, shift, 't'}, "cmd+Page_Down": {super, 0xff56},
		"+": {'+'}, "ctrl++": {ctrl, '+'}, " ": {' '}, "Return": {0xff0d}, "F12": {0xffc9}, "KP_7": {0xffb7}, "ü": {0xfc}, "世": {0x1004e16},

		"": nil, "ctrl+": nil, "+a": nil, "f0": nil, "f25": nil, "kp10": nil, "\x1b": nil, "hello": nil, "a+b+c+d+e+f+g+h+i": nil,
	} {
		if got, err := ParseChord(chord); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%q gave %x, %v", chord, got, err)
		}
	}
}

func TestEachKindOfLineEndPressesReturnOnce(t *testing.T) {
	if got, err := ParseText("a\r\n\n\r"); err != nil || !slices.Equal(got, []Keysym{'a', keyReturn, keyReturn, keyReturn}) {
		t.Errorf("got %x, %v", got, err)
	}
}
