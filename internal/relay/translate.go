package relay

import (
	"bytes"
	"io"
	"path"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/wire"
)

// maxHello is more than the answer to initialize takes.
const maxHello = 64 << 10

// translator lets a client's directory stand for the machine's. Codex works only
// in a directory that exists where it runs, and ignores the one that a server names.
//
// Answers keep the machine's paths, as the output of commands does. A client can
// send those back, so they are never translated.
type translator struct {
	stream io.ReadWriter
	from   string
	// to is set by the machine's first line, and is empty if nothing is to change.
	to    atomic.Pointer[string]
	hello []byte

	line []byte
	// skipping is set in a line that is too long for any server.
	skipping bool
}

func (t *translator) Read(p []byte) (int, error) {
	n, err := t.stream.Read(p)
	if t.to.Load() != nil {
		return n, err
	}
	part, _, whole := bytes.Cut(p[:n], []byte{'\n'})
	if t.hello = append(t.hello, part...); whole || len(t.hello) > maxHello {
		var answer struct {
			Result wire.InitializeResult `json:"result"`
		}
		dir := ""
		if json.Unmarshal(t.hello, &answer) == nil && answer.Result.Environment != nil {
			dir = string(answer.Result.Environment.Cwd)
		}
		t.hello = nil
		t.to.Store(&dir)
	}
	return n, err
}

func (t *translator) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		whole := bytes.HasSuffix(part, []byte{'\n'})
		t.line = append(t.line, part...)
		if t.skipping = t.skipping || len(t.line) > wire.MaxMessage+1; !whole && !t.skipping {
			continue
		}
		if !t.skipping {
			t.line = t.translate(t.line)
		}
		_, err := t.stream.Write(t.line)
		if t.line, t.skipping = nil, !whole; err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// pathPlace matches where a call has paths, and not text that only looks like one.
var pathPlace = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^/params/(path|paths/\d+|cwd|sourcePath|destinationPath|sandbox/.*)$`)
})

func (t *translator) translate(message []byte) []byte {
	to := t.to.Load()
	if to == nil || *to == "" || fspath.Within(t.from, *to) {
		return message
	}
	var changed []byte
	copied := 0
	d := jsontext.NewDecoder(bytes.NewBuffer(message))
	for {
		if d.PeekKind() != '"' {
			if _, err := d.ReadToken(); err != nil { // the end, or a fault for the server to describe
				return append(changed, message[copied:]...)
			}
			continue
		}
		value, err := d.ReadValue()
		if err != nil {
			return message
		}
		var p wire.Path
		if !bytes.HasPrefix(value, []byte(`"file:`)) || !pathPlace().MatchString(string(d.StackPointer())) ||
			json.Unmarshal(value, &p) != nil || !fspath.Within(string(p), t.from) || fspath.Within(string(p), *to) {
			continue
		}
		p = wire.Path(path.Join(*to, strings.TrimPrefix(string(p), t.from)))
		end := int(d.InputOffset())
		changed = append(append(changed, message[copied:end-len(value)]...), `"`+p.URI()+`"`...)
		copied = end
	}
}
