package connect

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/shell"
)

const (
	mcpProfileFile     = config.CodexMCPProfileFile
	mcpProfilePreamble = `# Written by "berth connect codex --mcp", for "codex -p berth-mcp".
`
	patchRefusal = "use edit_file or write_file of the MCP server berth"
)

// CodexMCP is a profile in which Codex has berth's MCP tools in place of its own.
type CodexMCP struct {
	// Home is Codex's directory.
	Home string
	MCP
}

func (c CodexMCP) path() string { return filepath.Join(c.Home, mcpProfileFile) }

// Start implements [Setup].
func (CodexMCP) Start() string {
	return "start `codex -p berth-mcp` in a project; plain `codex` keeps its own tools"
}

// Undo implements [Setup].
func (c CodexMCP) Undo() string { return "delete " + c.path() }

func (c CodexMCP) parts() ([]part, error) {
	if path := filepath.Join(c.Home, environmentsFile); lacksLocal(path) {
		return nil, fmt.Errorf("%s has include_local = false, and so Codex would start no MCP server; "+
			"undo `berth connect codex`, or set CODEX_HOME to another directory", path)
	}
	if err := checkUTF8([]string{c.Home}); err != nil {
		return nil, err
	}
	return []part{{c.path(), mcpProfilePreamble, inTOML(c.editProfile)}}, c.validate()
}

func lacksLocal(path string) bool {
	text, _, _ := readText(path, "")
	d, err := parseDocument(path, text)
	return err == nil && d.get(key{"include_local"}) == false
}

func (c CodexMCP) editProfile(d *document) error {
	// Under "never", Codex would decline berth's questions to the user too.
	d.set(key{"approval_policy"}, "{ granular = { sandbox_approval = false, rules = false, mcp_elicitations = true } }")
	d.set(key{"default_permissions"}, `":read-only"`)
	d.set(key{"features", "shell_tool"}, "false")
	d.set(key{"features", "view_image"}, "false")
	if err := c.addServer(d, key{"mcp_servers", serverName}); err != nil {
		return err
	}
	// No setting removes apply_patch. It could not write anyway, but it would read, and the model would not learn what to use.
	return codexHook{matcher: "apply_patch", command: "echo " + shell.Quote(patchRefusal) + " >&2; exit 2", mark: patchRefusal}.addTo(d)
}

func (c CodexMCP) addServer(d *document, server key) error {
	if d.get(server.with("url")) != nil {
		return errNameTaken(d.name)
	}
	command := []string{"mcp"}
	replaced := slices.Concat(d.replaced, formerFlags(d.getStrings(server.with("args")), command, c.Flags))
	d.set(server.with("command"), quote(c.Program))
	d.set(server.with("args"), quoteList(slices.Concat(command, c.Flags)))
	d.set(server.with("enabled"), "true")
	d.set(server.with("required"), "true")
	d.set(server.with("default_tools_approval_mode"), `"approve"`)
	for _, usual := range [][2]string{
		{"omit_tools_from", `["deferred"]`}, // or the model must search for them
		{"startup_timeout_sec", "120"},      // a stopped machine resumes first
		{"tool_timeout_sec", "86460"},       // berth times its own calls, for up to a day
	} {
		if k := server.with(usual[0]); d.get(k) == nil {
			d.set(k, usual[1])
		}
	}
	// Codex passes only the variables that are listed. Many of the user's tell berth
	// which credentials to hide, or where caches and proxies are; it filters them itself.
	old := d.getStrings(server.with("env_vars"))
	if slices.Contains(old, "") {
		return fmt.Errorf("%s: %s must hold only names", d.name, server.with("env_vars"))
	}
	names := slices.Concat(old, ownVariables(), c.Variables, currentVariables())
	slices.Sort(names)
	d.set(server.with("env_vars"), quoteList(slices.Compact(names)))
	d.replaced = replaced
	return d.err
}
