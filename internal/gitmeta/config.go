// Package gitmeta reads git's metadata without running git, which would obey
// whatever an agent has written there.
package gitmeta

import (
	"errors"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
)

// Setting is one line of a git configuration.
type Setting struct {
	// Key is "section.name" or "section.subsection.name". All but the
	// subsection is in lower case.
	Key   string
	Value string
	// Bare is set for a key without "=", which means true.
	Bare bool
}

// Split takes the key apart.
func (s Setting) Split() (section, subsection, name string, hasSubsection bool) {
	first, last := strings.IndexByte(s.Key, '.'), strings.LastIndexByte(s.Key, '.')
	if first == last {
		return s.Key[:first], "", s.Key[last+1:], false
	}
	return s.Key[:first], s.Key[first+1 : last], s.Key[last+1:], true
}

// Config is a configuration, in file order.
type Config []Setting

// Get returns the last value of key.
func (c Config) Get(key string) (value string, ok bool) {
	for _, s := range slices.Backward(c) {
		if s.Key == key {
			return s.Value, true
		}
	}
	return "", false
}

// MaxConfig is the largest configuration file that is read.
const MaxConfig = 4 << 20

// ReadConfig returns the settings in a file, or none if git could not read it.
func ReadConfig(path string) Config {
	data, _ := fspath.ReadFile(path, MaxConfig)
	c, _ := ParseConfig(string(data))
	return c
}

var errSyntax = errors.New("not a git configuration")

// ParseConfig reads the syntax of git-config(1). Where git's reading is
// peculiar, as with NUL bytes, it refuses.
func ParseConfig(text string) (Config, error) {
	if strings.ContainsRune(text, 0) {
		return nil, errSyntax
	}
	p := parser{rest: strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")}
	var config Config
	section := ""
	room := 4 * MaxConfig // for the keys, each of which repeats its section
	for p.rest != "" && !p.failed {
		switch c := p.rest[0]; {
		case isSpace(c):
			p.next()
		case c == '#' || c == ';':
			p.skipLine()
		case c == '[':
			section = p.header()
		case isLetter(c) && section != "":
			config, room = append(config, p.setting(section)), room-len(section)
			p.failed = p.failed || room < 0
		default:
			p.failed = true
		}
	}
	if p.failed {
		return nil, errSyntax
	}
	return config, nil
}

type parser struct {
	rest   string
	failed bool
}

// next takes a byte. The end reads as a newline.
func (p *parser) next() byte {
	if p.rest == "" {
		return '\n'
	}
	c := p.rest[0]
	p.rest = p.rest[1:]
	return c
}

func (p *parser) skipLine() { _, p.rest, _ = strings.Cut(p.rest, "\n") }

func (p *parser) word(extra byte) string {
	n := 0
	for n < len(p.rest) && (isLetter(p.rest[n]) || '0' <= p.rest[n] && p.rest[n] <= '9' || p.rest[n] == '-' || p.rest[n] == extra) {
		n++
	}
	word := strings.ToLower(p.rest[:n])
	p.rest = p.rest[n:]
	return word
}

func isSpace(c byte) bool  { return c == ' ' || c == '\t' || c == '\n' || c == '\r' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

func (p *parser) header() string {
	p.next()
	section := p.word('.')
	p.failed = section == "" || section[0] == '.'
	c := p.next()
	if c == ']' {
		return section
	}
	if !isSpace(c) {
		p.failed = true
	}
	for isSpace(c) && c != '\n' {
		c = p.next()
	}
	if c != '"' {
		p.failed = true
	}
	name := []byte(section + ".")
	for c = p.next(); c != '"' && !p.failed; c = p.next() {
		if c == '\\' {
			c = p.next()
		}
		name, p.failed = append(name, c), c == '\n'
	}
	p.failed = p.failed || p.next() != ']'
	return string(name)
}

func (p *parser) setting(section string) Setting {
	s := Setting{Key: section + "." + p.word('-')}
	p.rest = strings.TrimLeft(p.rest, " \t")
	switch p.next() {
	case '\n':
		s.Bare = true
	case '=':
		s.Value = p.value()
	default:
		p.failed = true
	}
	return s
}

func (p *parser) value() string {
	var value, spaces []byte
	for quoted := false; ; {
		c := p.next()
		switch {
		case c == '\n':
			p.failed = p.failed || quoted
			return string(value)
		case !quoted && (c == '#' || c == ';'):
			p.skipLine()
			return string(value)
		case !quoted && isSpace(c):
			if len(value) > 0 {
				spaces = append(spaces, c)
			}
			continue
		}
		value, spaces = append(value, spaces...), nil
		switch c {
		case '"':
			quoted = !quoted
		case '\\':
			if c = p.next(); c != '\n' {
				i := strings.IndexByte(`tbn\"`, c)
				p.failed = p.failed || i < 0
				value = append(value, "\t\b\n\\\""[max(i, 0)])
			}
		default:
			value = append(value, c)
		}
	}
}

// String writes c as a file that git reads back as c.
func (c Config) String() string {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var b strings.Builder
	current := ""
	for _, s := range c {
		section, subsection, name, hasSubsection := s.Split()
		header := "[" + section + "]\n"
		if hasSubsection {
			header = "[" + section + ` "` + quote.Replace(subsection) + "\"]\n"
		}
		if header != current {
			current = header
			b.WriteString(header)
		}
		b.WriteString("\t" + name)
		switch value := quote.Replace(s.Value); {
		case s.Bare:
		case strings.ContainsAny(value, " \t\r#;"):
			b.WriteString(` = "` + value + `"`)
		default:
			b.WriteString(" = " + value)
		}
		b.WriteString("\n")
	}
	return b.String()
}
