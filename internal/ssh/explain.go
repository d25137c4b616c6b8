package ssh

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/shell"
	"github.com/berth-sh/berth/provider"
)

// sshFailed is the exit code of ssh's own failures.
const sshFailed = 255

// These are parts of ssh's messages, in lower case.
var (
	refusals = []string{"permission denied (", "too many authentication failures", "unable to negotiate"}
	outages  = []string{
		"connection refused", "timed out", "could not resolve", "no route to host", "unreachable", "host is down",
		"connection reset", "connection closed", "closed by remote host", "broken pipe", "not responding",
		"connect failed", "exchange_identification", "mux_client", "cannot assign requested address",
	}
)

// explain makes one line of what ssh wrote before it ended with code. began says that
// it had logged in.
func explain(s provider.Settings, code int, began bool, stderr string) error {
	lines := splitLines(stderr)
	last := lastWords(code, stderr)
	switch {
	case code != sshFailed && code >= 0 && began:
		return fmt.Errorf("berth failed on %s: %s", s.Host, last)
	case code != sshFailed && code >= 0:
		return fmt.Errorf("the login shell on %s did not run sh: %s", s.Host, last)
	case began:
		return provider.Errorf(provider.Unavailable, "the connection to %s was lost", s.Host)
	}
	// With a jump host, the cause comes first and a closed connection last.
	if line := find(lines, "has changed and you have requested strict checking"); line != "" {
		return fmt.Errorf("ssh to %s: %s If the change is expected, remove the old key with `ssh-keygen -R`, and add the new one with `%s`",
			s.Host, line, askCommand(s))
	}
	if find(lines, "host key verification failed") != "" && find(lines, "revoked") == "" {
		return fmt.Errorf("the host key of %s is not known; run `%s`, and accept the key if its fingerprint is right", s.Host, askCommand(s))
	}
	if line := find(lines, refusals...); line != "" {
		return fmt.Errorf("ssh to %s: %s", s.Host, line)
	}
	if line := find(lines, outages...); line != "" {
		return provider.Errorf(provider.Unavailable, "cannot reach %s: %s", s.Host, strings.TrimPrefix(line, "ssh: "))
	}
	if len(lines) == 0 {
		return provider.Errorf(provider.Unavailable, "the connection to %s was lost", s.Host)
	}
	if line := find(lines, "bad configuration option", "revoked"); line != "" {
		last = line
	}
	return fmt.Errorf("ssh to %s: %s", s.Host, last)
}

func splitLines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
}

func lastWords(code int, stderr string) string {
	if lines := splitLines(stderr); len(lines) > 0 {
		return oneLine(lines[len(lines)-1])
	}
	return fmt.Sprintf("it ended with the status %d", code)
}

// find returns the first line that has one of parts, or "".
func find(lines []string, parts ...string) string {
	for _, line := range lines {
		lower := strings.ToLower(line)
		if !strings.HasPrefix(line, "@") && slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(lower, part) }) {
			return oneLine(line)
		}
	}
	return ""
}

// askCommand returns the command that shows the user a host's key, and records it.
func askCommand(s provider.Settings) string {
	words := []string{"ssh"}
	for _, arg := range place(s) {
		words = append(words, shell.Word(arg))
	}
	return oneLine(strings.Join(append(words, "-o", "StrictHostKeyChecking=ask", s.Host, "true"), " "))
}
