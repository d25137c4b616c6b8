package connect

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/shell"
)

const (
	hookArgs    = " connect codex --check "
	hookSeconds = 60
)

// codexHook is a command that Codex runs before a tool call. If it fails or hangs, the call is blocked.
type codexHook struct {
	// matcher names the tools, and is empty for all.
	matcher, command string
	// mark is the part of command that every version has.
	mark string
}

// checkHook runs [CheckCodex]. With exec, Codex is berth's parent.
func (c Codex) checkHook() codexHook {
	return codexHook{command: "exec " + shell.Quote(c.Program) + hookArgs + shell.Quote(c.Home), mark: hookArgs}
}

// addTo puts the hook in a profile in Codex's directory, and trusts it there.
func (h codexHook) addTo(d *document) error {
	groups, group := d.elements(key{"hooks", "PreToolUse"})
	index := slices.IndexFunc(groups, func(g key) bool {
		return strings.Contains(d.getString(g.with("hooks", element(0), "command")), h.mark)
	})
	if index < 0 {
		index = len(groups)
	} else {
		group = groups[index]
		if d.getString(group.with("matcher")) != h.matcher || d.get(group.with("hooks", element(1))) != nil {
			return fmt.Errorf("%s: berth's hook was edited; remove its [[hooks.PreToolUse]] table and save again", d.name)
		}
	}
	d.set(key{"features", "hooks"}, "true")
	replaced := d.replaced // what follows was berth's own
	if h.matcher != "" {
		d.set(group.with("matcher"), quote(h.matcher))
	}
	d.set(group.with("hooks"), fmt.Sprintf(`[{ type = "command", command = %s, timeout = %d, onFailure = "block" }]`, quote(h.command), hookSeconds))
	// Codex resolves the links in $CODEX_HOME, but not in ~/.codex.
	dir, name := filepath.Split(d.name)
	for _, home := range []string{dir, fspath.Resolve(dir).Path} {
		trust := key{"hooks", "state", fmt.Sprintf("%s:pre_tool_use:%d:0", filepath.Join(home, name), index)}
		d.set(trust.with("enabled"), "true")
		d.set(trust.with("trusted_hash"), quote(h.hash()))
	}
	d.replaced = replaced
	return d.err
}

// hash is what Codex records when the user trusts a hook: the digest of its
// settings as JSON, with sorted keys.
func (h codexHook) hash() string {
	identity := fmt.Sprintf(`{"event_name":"pre_tool_use","hooks":[{"async":false,"command":%s,"onFailure":"block","timeout":%d,"type":"command"}]`,
		quote(h.command), hookSeconds)
	if h.matcher != "" {
		identity += `,"matcher":` + quote(h.matcher)
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(identity+"}")))
}
