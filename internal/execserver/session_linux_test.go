package execserver

import "testing"

func TestASessionKeepsNothingOfAReleasedProcess(t *testing.T) {
	kept, released := &process{id: "kept"}, &process{id: "released"}
	s := &session{processes: map[string]*process{}}
	for _, p := range []*process{released, kept} {
		s.add(p)
		s.retire(p, len(p.id))
	}
	defer s.forgetter.Stop()
	s.remove(released)
	if len(s.closed) != 1 || s.closed[0].process != kept || s.closedOutput != len(kept.id) {
		t.Errorf("it has %v, with %d bytes", s.closed, s.closedOutput)
	}
}
