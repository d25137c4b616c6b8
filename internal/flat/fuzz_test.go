package flat

import (
	"bytes"
	"encoding/json"
	"testing"
)

func FuzzNestUndoesFlatten(f *testing.F) {
	for _, seed := range []string{`{"a":[1,{"kind":"array"}],"":null}`, ` [ [], {}, "\ud800", 1e3 ] `, `-0`, `{"a":1,"a":2}`, `[1,]`, `1 2`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		list, err := Flatten(nil, value)
		if err != nil {
			return
		}
		var want bytes.Buffer
		if err := json.Compact(&want, value); err != nil || !json.Valid(list) {
			t.Fatalf("got %s, where encoding/json says %v", list, err)
		}
		if got, err := Nest(list); err != nil || !bytes.Equal(got, want.Bytes()) {
			t.Fatalf("%s gave %s and %v", list, got, err)
		}
	})
}
