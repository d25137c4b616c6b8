package worker

import (
	"strings"

	"github.com/evanw/esbuild/pkg/api"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// compiled is Compiled in js/types.d.ts.
type compiled struct {
	Code     string        `json:"code"`
	Mappings string        `json:"mappings"`
	Error    *compileError `json:"error"`
}

type compileError struct {
	Message string `json:"message"`
	Line    int    `json:"line"`
	Column  int    `json:"column"`
}

// compile strips the types from source, and returns a compiled as JSON.
func compile(source string) string {
	text, _ := json.Marshal(transform(source), jsontext.AllowInvalidUTF8(true)) // it holds only strings and numbers
	return string(text)
}

// maxNesting is more than either engine parses. Far more would overflow the compiler's
// stack, which ends this process with a less helpful message.
const maxNesting = 20_000

func transform(source string) compiled {
	depth, line := 0, 1
	for _, c := range source {
		switch c {
		case '\n':
			line++
		case ')', ']', '}':
			depth--
		case '(', '[', '{':
			if depth++; depth > maxNesting {
				return compiled{Error: &compileError{Message: "the program is nested too deeply", Line: line, Column: 1}}
			}
		}
	}
	result := api.Transform(source, api.TransformOptions{
		Loader: api.LoaderTS, Charset: api.CharsetUTF8, LogLevel: api.LogLevelSilent,
		Sourcemap: api.SourceMapExternal, SourcesContent: api.SourcesContentExclude,
		Supported: map[string]bool{"using": false, "decorators": false},
	})
	c := compiled{Code: string(result.Code)}
	if len(result.Errors) > 0 {
		first := result.Errors[0]
		c.Error = &compileError{Message: first.Text}
		if at := first.Location; at != nil {
			c.Error.Line, c.Error.Column = at.Line, at.Column+1
		}
	} else if _, rest, ok := strings.Cut(string(result.Map), `"mappings": "`); ok {
		c.Mappings, _, _ = strings.Cut(rest, `"`)
	}
	return c
}
