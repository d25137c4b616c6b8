package shed

import (
	"fmt"
	"testing"
)

func TestOnlyPagesThatTheFileHasAreShed(t *testing.T) {
	const maps = `1000-2000 r-xp 00000000 fe:00 7 /my berth
Anonymous:             0 kB
2000-3000 r--p 00001000 fe:00 7 /my berth
Anonymous:             4 kB
3000-4000 rw-p 00002000 fe:00 7 /my berth
Anonymous:             0 kB
4000-5000 r--p 00000000 fe:00 8 /other
Anonymous:             0 kB
5000-6000 r--p 00000000 00:00 0
Anonymous:             0 kB
`
	if got := fmt.Sprintf("%x", unchanged(maps, "/my berth")); got != "[{1000 2000}]" {
		t.Fatal(got)
	}
}
