package clip

import (
	"fmt"
	"strings"
	"testing"
)

func TestTailKeepsTheEnd(t *testing.T) {
	var tail Tail
	var all strings.Builder
	for i, size := range []int{1, tailSize - 2, 5, 3 * tailSize, 7} {
		piece := strings.Repeat(string(rune('a'+i)), size)
		if n, err := fmt.Fprint(&tail, piece); n != size || err != nil {
			t.Fatal(n, err)
		}
		all.WriteString(piece)
		if got := tail.String(); len(got) != min(all.Len(), tailSize) || !strings.HasSuffix(all.String(), got) {
			t.Fatalf("after piece %d it has %d bytes, or the wrong ones", i, len(got))
		}
	}
	if got := tail.Last(8); got != "deeeeeee" {
		t.Error(got)
	}
}
