package testhost

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth-sh/berth/internal/fspath"
)

// CodexVersion is the release of Codex that berth is tested and measured against.
const CodexVersion = "0.177.3"

// ClaudeVersion is the release of Claude Code that berth is tested against.
const ClaudeVersion = "2.1.358"

// The releases of the official TypeScript client of MCP, and of the reference server for files.
const (
	MCPClientVersion = "1.32.3"
	MCPFilesVersion  = "2026.8.31"
)

// The releases of E2B's own SDK, and of what drives Chromium.
const (
	E2BVersion       = "2.52.0"
	PuppeteerVersion = "24.43.1"
)

// NodeModules returns the directory that has both, for NODE_PATH.
func NodeModules(tb testing.TB) string {
	tb.Helper()
	dir, err := PeersDir()
	if err != nil || !fspath.Exists(dir+"/node_modules/e2b") || !fspath.Exists(dir+"/node_modules/puppeteer-core") {
		Missing(tb, "E2B's SDK and Puppeteer; install them with `npm install --save-exact --prefix %s e2b@%s puppeteer-core@%s`", dir, E2BVersion, PuppeteerVersion)
	}
	return dir + "/node_modules"
}

// MCPPackages returns the directory that has both, as "sdk" and "server-filesystem".
func MCPPackages(tb testing.TB) string {
	tb.Helper()
	dir, err := PeersDir()
	packages := dir + "/node_modules/@modelcontextprotocol"
	if _, statErr := os.Stat(packages + "/server-filesystem"); err != nil || statErr != nil {
		Missing(tb, "MCP's own client and server; install them with `npm install --save-exact --prefix %s @modelcontextprotocol/sdk@%s @modelcontextprotocol/server-filesystem@%s`",
			dir, MCPClientVersion, MCPFilesVersion)
	}
	return packages
}

// PeersDir returns the directory in which npm installs Codex and other peers.
func PeersDir() (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "berth-peers", CodexVersion), err
}

// FindCodex returns Codex's native program, without the Node script that npm
// puts in front of it.
func FindCodex() (string, error) {
	dir, err := PeersDir()
	if err != nil {
		return "", err
	}
	native, _ := filepath.Glob(dir + "/node_modules/@openai/codex-*/vendor/*/*/codex")
	if len(native) == 0 {
		return "", errors.New("the Codex CLI; install it with `npm install --prefix " + dir + " @openai/codex@" + CodexVersion + "`")
	}
	return native[0], nil
}

// Codex is FindCodex for a test that cannot run without it.
func Codex(tb testing.TB) string {
	tb.Helper()
	path, err := FindCodex()
	if err != nil {
		Missing(tb, "%v", err)
	}
	return path
}

// FindClaude returns Claude Code's native program.
func FindClaude() (string, error) {
	dir, err := PeersDir()
	if err != nil {
		return "", err
	}
	native, _ := filepath.Glob(dir + "/node_modules/@anthropic-ai/claude-code-*/claude")
	if len(native) == 0 {
		return "", errors.New("the Claude Code CLI; install it with `npm install --save-exact --prefix " + dir + " @anthropic-ai/claude-code@" + ClaudeVersion + "`")
	}
	return native[0], nil
}

// Claude is FindClaude for a test that cannot run without it.
func Claude(tb testing.TB) string {
	tb.Helper()
	path, err := FindClaude()
	if err != nil {
		Missing(tb, "%v", err)
	}
	return path
}
