package wire

import (
	"bytes"
	"encoding/json"
	"net/url"
	"path"
	"reflect"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/testhost/cost"
)

func FuzzParseAgreesWithEncodingJSON(f *testing.F) {
	for text := range validMessages {
		f.Add([]byte(text))
	}
	f.Add([]byte(`{"\u0069d":"\u00e9","method":"a\/b","params":{"id":2},"ID":3}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := Parse(data)
		if err != nil {
			return
		}
		var want map[string]json.RawMessage
		var method string
		if err = json.Unmarshal(bytes.TrimSpace(data), &want); err == nil && want["method"] != nil {
			err = json.Unmarshal(want["method"], &method)
		}
		if err != nil || m.Method != method || string(m.ID) != string(want["id"]) || !bytes.Equal(m.Params, want["params"]) || !bytes.Equal(m.Result, want["result"]) {
			t.Fatalf("got %+v, want %s and %v", m, want, err)
		}
	})
}

func FuzzPathAgreesWithNetURL(f *testing.F) {
	for uri := range pathsByURI {
		f.Add(uri)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var p Path
		if p.UnmarshalText([]byte(text)) != nil {
			return
		}
		if u, err := url.Parse(text); err == nil && u.Opaque == "" && path.Clean("/"+u.Path) != string(p) {
			t.Fatalf("got %q, want %q", p, u.Path)
		}
		if u, err := url.Parse(p.URI()); err != nil || u.Path != string(p) {
			t.Fatalf("%s is read as %v and %v", p.URI(), u, err)
		}
	})
}

// FuzzParams checks that what is decoded means the same once it has been written again.
func FuzzParams(f *testing.F) {
	for _, c := range decodeCases {
		f.Add([]byte(c.params))
	}
	f.Fuzz(func(t *testing.T, params []byte) {
		m, err := Parse([]byte(`{"method":"m","params":` + string(params) + `}`))
		if err != nil {
			return
		}
		cost.AtMost(t, 1<<20+2000*len(params), func() {
			survives[StartParams](t, m)
			survives[WriteFileParams](t, m)
			survives[BatchParams](t, m)
			survives[WalkParams](t, m)
			survives[HTTPParams](t, m)
		})
	})
}

func survives[P any](t *testing.T, m Message) {
	var first, second P
	if Decode(m.Params, &first) != nil {
		return
	}
	line, err := AppendNotification(nil, m.Method, first)
	if err != nil {
		return // a null in a list of paths is none
	}
	if m, err = Parse(line); err == nil {
		err = Decode(m.Params, &second)
	}
	if err != nil || !reflect.DeepEqual(first, second) {
		t.Fatalf("%+v came back from %s as %+v and %v", first, line, second, err)
	}
}

func TestOversizeMessagesAreRefusedCheaply(t *testing.T) {
	message := func(params string) []byte { return []byte(`{"id":1,"method":"m","params":` + params + `}`) }
	many, deep := message("["+strings.Repeat("0,", 2*maxValues)+"0]"), message(strings.Repeat("[", 4<<20))
	cost.AtMost(t, 1<<20, func() {
		if CheckSize(many) == nil {
			t.Error("too many values were accepted")
		}
	})
	cost.AtMost(t, 4<<20, func() {
		if _, err := Parse(deep); err == nil || !strings.Contains(err.Error(), "max depth") {
			t.Errorf("got %.100v, want a refusal of the depth", err)
		}
	})
}
