package search

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth-sh/berth/internal/clip"
	"github.com/berth-sh/berth/internal/glob"
	"github.com/berth-sh/berth/internal/textfile"
)

// maxText is the most of a line that a match shows.
const maxText = 300

type matcher struct {
	Query
	// line is nil if only names count.
	line *regexp.Regexp
	// needle is in every line that matches, in lower case if folded. Looking for it is
	// many times faster than the expression is.
	needle []byte
	folded bool
}

// Check reports what is wrong with the query's pattern or glob.
func (q Query) Check() error {
	_, err := q.compile()
	return err
}

func (q Query) compile() (m *matcher, err error) {
	m = &matcher{Query: q}
	if m.Glob = strings.TrimPrefix(q.Glob, "./"); !doublestar.ValidatePattern(m.Glob) {
		return nil, fmt.Errorf("glob: %q is malformed; put a backslash before a literal [ or {", q.Glob)
	}
	if err := glob.CheckCost(m.Glob); err != nil {
		return nil, fmt.Errorf("glob: %w", err)
	}
	if strings.HasPrefix(q.Glob, "./") && !strings.Contains(m.Glob, "/") {
		m.Glob = "/" + m.Glob
	}
	if q.IgnoreCase {
		m.Glob = strings.ToLower(m.Glob)
	}
	if q.Pattern == "" {
		return m, nil
	}
	parsed, err := syntax.Parse(q.Pattern, syntax.Perl)
	if err == nil && q.IgnoreCase {
		q.Pattern = "(?i)" + q.Pattern
		parsed, err = syntax.Parse(q.Pattern, syntax.Perl)
	}
	if err == nil {
		m.line, err = regexp.Compile(q.Pattern)
	}
	if problem, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, fmt.Errorf("pattern: %s in `%s`; it is an RE2 expression, so put a backslash before literal punctuation", problem.Code, problem.Expr)
	}
	m.findNeedle(parsed)
	return m, err
}

// findNeedle keeps the longest literal that re cannot match without.
func (m *matcher) findNeedle(re *syntax.Regexp) {
	switch re.Op { //nolint:exhaustive // the others may match without their parts
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		for _, part := range re.Sub {
			m.findNeedle(part)
		}
	case syntax.OpLiteral:
		text, folded := string(re.Rune), re.Flags&syntax.FoldCase != 0
		for part := range strings.FieldsFuncSeq(text, func(r rune) bool {
			// Beyond ASCII, K and S have further cases, and RuneError matches any stray byte.
			return r == utf8.RuneError || folded && (r >= utf8.RuneSelf || strings.ContainsRune("kKsS", r))
		}) {
			if len(part) > len(m.needle) {
				if m.needle, m.folded = []byte(part), folded; folded {
					m.needle = bytes.ToLower(m.needle)
				}
			}
		}
	}
}

// fits reports whether the glob takes a path from the query's directory.
func (m *matcher) fits(name string) bool {
	if !strings.Contains(m.Glob, "/") {
		name = path.Base(name)
	}
	if m.IgnoreCase {
		name = strings.ToLower(name)
	}
	return m.Glob == "" || doublestar.MatchUnvalidated(strings.TrimPrefix(m.Glob, "/"), name)
}

// scanner has one worker's buffers.
type scanner struct {
	*matcher
	files      Files
	buf, lower []byte
}

func (s *scanner) scan(ctx context.Context, path string) (found Result) {
	if ctx.Err() != nil {
		return found
	}
	data, err := s.files.Read(ctx, path, s.buf)
	if err != nil {
		return Result{Skipped: 1}
	}
	s.buf = data
	text, _, err := textfile.Decode(data)
	if err != nil {
		return found
	}
	hay := text
	if s.folded {
		s.lower = append(s.lower[:0], text...)
		for i, c := range s.lower {
			if c-'A' <= 'Z'-'A' {
				s.lower[i] = c | 0x20
			}
		}
		hay = s.lower
	}
	for at, number := 0, 1; at < len(text) && len(found.Matches) <= s.Limit; number++ {
		i := bytes.Index(hay[at:], s.needle)
		if i < 0 {
			break
		}
		number += bytes.Count(text[at:at+i], []byte("\n"))
		at += bytes.LastIndexByte(text[at:at+i], '\n') + 1
		line, _, _ := bytes.Cut(text[at:], []byte("\n"))
		at += len(line) + 1
		if line = bytes.TrimSuffix(line, []byte("\r")); s.line.Match(line) {
			found.Matches = append(found.Matches, Match{Path: path, Line: number, Text: s.around(line)})
		}
	}
	return found
}

// around returns a line, or the part of a long one in which the match begins.
func (m *matcher) around(line []byte) string {
	text := string(line[:min(len(line), maxText)])
	if len(line) > maxText {
		from := max(m.line.FindIndex(line)[0]-maxText/4, 0)
		to := min(from+maxText, len(line))
		if text = clip.TrimEnd(clip.TrimStart(string(line[from:to]))); from > 0 {
			text = "…" + text
		}
		if to < len(line) {
			text += "…"
		}
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
