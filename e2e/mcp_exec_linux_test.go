package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestMCPListsFewBriefTools(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		listed, err := f.mcp().session.ListTools(f.Context(), nil)
		f.must(err)
		var names []string
		for _, tool := range listed.Tools {
			names = append(names, tool.Name)
			if readOnly := tool.Name == "read_file" || tool.Name == "search"; tool.Annotations.ReadOnlyHint != readOnly || tool.OutputSchema == nil || tool.Description == "" {
				f.Errorf("%s is described as %s", tool.Name, asJSON(tool))
			}
		}
		if got := strings.Join(names, " "); got != "checkpoint computer edit_file exec process read_file run_code search write_file" {
			f.Error(got)
		}
		if size := len(asJSON(listed)); size >= 10_000 || listed.CacheScope != "private" {
			f.Errorf("the list has %d bytes, and is %s", size, listed.CacheScope)
		}

		c := f.mcp("--tools", "read_file,run_code")
		c.call("exec", with{"command": "touch ran"}).fails("not_granted", "read_file, run_code")
		c.program(`return Object.keys(tools)`).ok().is("value", []string{"read_file"})
		f.sh("berth mcp --tools shell").oneLine(`no tool "shell"`)
		f.sh("berth mcp --on nobody").oneLine("no computer nobody")
		f.sh("berth mcp --dir missing").oneLine("missing")
		f.sh("berth mcp --on dev --net host").oneLine("cannot go with --on")
	})
}

func TestMCPNamesABadArgumentAndCarriesOn(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		f.write("file", "one\n")
		c := f.mcp()
		for _, bad := range []struct {
			tool, names string
			arguments   with
		}{
			{"exec", "command", nil},
			{"exec", "command", with{"command": []string{"ls"}}},
			{"exec", "command", with{"command": " "}},
			{"exec", "command", with{"command": "a\x00"}},
			{"exec", `"timeout"`, with{"command": "true", "timeout": 5}},
			{"exec", "timeout_seconds", with{"command": "true", "timeout_seconds": -1}},
			{"exec", "timeout_seconds", with{"command": "true", "timeout_seconds": 1e300}},
			{"exec", "background", with{"command": "true", "background": "yes"}},
			{"exec", "cwd", with{"command": "true", "cwd": "file"}},
			{"process", "action", with{"action": "stop"}},
			{"process", "id", with{"action": "read"}},
			{"process", "id", with{"action": "read", "id": 1e30}},
			{"process", "offset", with{"action": "read", "id": 1, "offset": -1}},
			{"read_file", "path", with{"path": ""}},
			{"read_file", "path", with{"path": "."}},
			{"read_file", "path", with{"path": "~/file"}},
			{"read_file", "start_line", with{"path": "file", "start_line": 1.5}},
			{"read_file", "start_line", with{"path": "file", "start_line": 2}},
			{"read_file", "end_line", with{"path": "file", "start_line": 3, "end_line": 2}},
			{"write_file", "content", with{"path": "file"}},
			{"write_file", "content", with{"path": "file", "content": nil}},
			{"edit_file", "old_string", with{"path": "file", "old_string": "", "new_string": "x"}},
			{"edit_file", "new_string", with{"path": "file", "old_string": "one"}},
			{"search", "pattern", with{"pattern": "f("}},
			{"search", "glob", with{"glob": "[a"}},
			{"checkpoint", "action", with{}},
			{"computer", "kind", with{"action": "spawn", "id": "x", "kind": "toaster"}},
			{"run_code", "code", with{"code": 1}},
		} {
			c.call(bad.tool, bad.arguments).fails("bad_args", bad.names+": ")
		}
		a, err := c.try(f.Context(), &mcp.CallToolParams{Name: "exec", Arguments: []string{"ls"}})
		f.must(err)
		a.fails("bad_args", "must be an object")
		_, err = c.try(f.Context(), &mcp.CallToolParams{Name: "bash"})
		if e, ok := errors.AsType[*jsonrpc.Error](err); !ok || e.Code != jsonrpc.CodeInvalidParams || !strings.Contains(e.Message, "exec") || !strings.Contains(string(e.Data), `"unknown_tool"`) {
			f.Fatalf("an unknown tool gave %v", err)
		}
		c.call("exec", with{"command": "true", "cwd": "missing"}).fails("not_found", "cwd: ")
		c.call("process", with{"action": "wait", "id": 9}).fails("unknown_process", "id: ")
		c.call("checkpoint", with{"action": "undo", "id": 9}).fails("not_found", "id: ")
		// Some models give null for all that they do not mean.
		c.call("exec", with{"command": "cat file", "cwd": nil, "timeout_seconds": 5.0}).ok().is("output", "one\n")
	})
}

func TestMCPOutlastsAMalformedMessage(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		r := f.start("berth", "mcp")
		deep := strings.Repeat("[", 2000) + strings.Repeat("]", 2000)
		for _, c := range [][2]string{
			{"garbage", `"id":null,"error":{"code":-32700`},
			{`[{"jsonrpc":"2.0","id":1,"method":"ping"}]`, `"id":null,"error":{"code":-32600`},
			{`{"jsonrpc":"2.0","id":"deep","method":"tools/call","params":{"name":"exec","arguments":` + deep + "}}", `"id":"deep","error":{"code":-32600`},
			{`{"jsonrpc":"2.0","id":{},"method":"ping"}`, `"id":null,"error":{"code":-32600`},
			{`{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"is not answered"}}` + "\ngarbage", `"code":-32700`},
			{"\r\n" + `{"jsonrpc":"2.0","id":1,"method":"ping"}` + "\r", `"id":1,"result"`},
		} {
			if _, err := fmt.Fprintln(r.stdin, c[0]); err != nil || !strings.Contains(r.line(), c[1]) {
				f.Fatalf("%.50s: want %s, got something else or %v", c[0], c[1], err)
			}
		}
		f.must(r.stdin.Close())
		r.wait().ok()
	})
}

func TestMCPRunsCommands(t *testing.T) {
	on(t, eachTier, func(f *fixture) {
		f.mkdir("sub dir")
		f.env = append(f.env, "SHELL=/bin/false")
		c := f.mcp()
		c.shell("echo out; echo err >&2; [[ -t 0 ]] || cat; exit 3").is("output", "out\nerr\n").is("exit_code", 3).is("id", nil).is("blocked", nil)
		c.call("exec", with{"command": "pwd", "cwd": "sub dir"}).is("output", f.project+"/sub dir\n").is("exit_code", 0)
		c.shell("kill -SEGV $$").is("exit_code", 139).is("signal", "SIGSEGV")
		c.shell(`printf 'a\377b'`).is("output", "a\uFFFDb")
		c.call("exec", with{"command": `test -t 1 && printf '\033[31mred\033[0m\n'`, "tty": true}).is("output", "red\n")

		c.call("exec", with{"command": `read name; echo "hello $name"; wc -c; exit 4`, "background": true}).is("id", 1).is("running", true)
		c.call("process", with{"action": "write", "id": 1, "input": "you\n", "timeout_seconds": 60}).is("output", "hello you\n").is("next_offset", 10)
		c.call("process", with{"action": "wait", "id": 1, "timeout_seconds": 0}).is("running", true).is("output", "")
		c.call("process", with{"action": "write", "id": 1, "input": "12345", "close_stdin": true, "timeout_seconds": 0})
		c.call("process", with{"action": "wait", "id": 1, "offset": 6}).is("output", "you\n5\n").is("exit_code", 4)
		c.call("process", with{"action": "write", "id": 1, "input": "late"}).fails("failed", "has ended")

		c.call("exec", with{"command": "exec <&-; " + lingering, "background": true}).is("id", 2)
		f.awaitLingering()
		c.call("process", with{"action": "write", "id": 2, "input": "to a broken pipe", "timeout_seconds": 0})
		c.call("process", with{"action": "list"}).is("processes.0.exit_code", 4).is("processes.1.running", true)
		c.call("process", with{"action": "kill", "id": 2}).is("running", nil).notes("killed")
		f.awaitNothingLeft()

		c.call("exec", with{"command": "trap '' TERM; " + lingering, "timeout_seconds": 0.5, "background": true})
		c.call("process", with{"action": "wait", "id": 3}).is("timed_out", true)
		c.call("exec", with{"command": "sleep 300", "timeout_seconds": 0.01}).is("timed_out", true).is("exit_code", nil).notes("timeout_seconds")
		c.call("exec", with{"command": ": " + strings.Repeat("x", 128<<10)}).fails("bad_args", "command", "write_file")
	})
}

func TestMCPKeepsBothEndsOfLongOutputAndPagesTheRest(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		whole := "x" + strings.Repeat("世界🙂", 9000) + "end"
		f.write("long", whole)
		c := f.mcp()
		a := c.shell("cat long").is("total_bytes", len(whole))
		head, rest, _ := strings.Cut(a.string("output"), "\n[")
		_, tail, _ := strings.Cut(rest, "]\n")
		if !strings.HasPrefix(whole, head) || !strings.HasSuffix(whole, tail) || len(head) < 4000 || len(tail) < 4000 || len(a.text) > 17<<10 {
			f.Fatalf("the ends have %d and %d bytes, of %d", len(head), len(tail), len(a.text))
		}
		a.is("omitted_bytes", len(whole)-len(head)-len(tail)).says(fmt.Sprintf(`{"action":"read","id":1,"offset":%d}`, len(head)))
		for len(head) < len(whole) {
			page := c.call("process", with{"action": "read", "id": 1, "offset": len(head)}).ok()
			head += page.string("output")
			page.is("next_offset", len(head))
		}
		if head != whole || !utf8.ValidString(tail) {
			f.Fatal("the pages do not add up to the output")
		}

		const flood = 12_000_000
		c.shell(fmt.Sprintf("echo first; head -c %d /dev/zero | tr '\\0' y; echo; echo last", flood)).says("first\n", "\nlast\n").is("total_bytes", flood+12)
		c.call("process", with{"action": "read", "id": 2, "offset": 5_000_000}).says("bytes are no longer kept")
	})
}

func TestMCPSaysWhatWasBlockedAndHowToAllowIt(t *testing.T) {
	on(t, eachTier, func(f *fixture) {
		f.need("curl")
		key, outside, server := f.home+"/.ssh/key", f.outside+"/file", newHostServer(f)
		f.write(key, secret)
		f.sh("ln -s ~/.ssh/key to-key; ln -s ../outside/file to-outside").ok()
		fetch := "curl -fsS http://" + server.address

		c := f.mcp()
		c.shell("echo changed >"+outside).is("exit_code", 1).says("sandbox", "`berth mcp` with", "--write PATH")
		c.shell("cat "+key).is("exit_code", 1).says("sandbox", "--read PATH")
		c.shell("curl -sS http://name.test").says("--allow-host HOST")
		c.shell("curl -sS http://name.test 2>&1 | tail").is("exit_code", 0).says("--allow-host HOST")
		for _, path := range []string{key, "to-key"} {
			c.call("read_file", with{"path": path}).fails("permission_denied", "--read ")
			c.call("edit_file", with{"path": path, "old_string": secret, "new_string": "x"}).fails("permission_denied")
			c.call("search", with{"path": path, "pattern": "secret"}).is("matches.0", nil)
		}
		c.call("search", with{"path": f.home, "pattern": "secret"}).ok().is("matches", []any{})
		for _, path := range []string{outside, "to-outside", f.outside + "/new/file"} {
			c.call("write_file", with{"path": path, "content": "changed"}).fails("permission_denied", "--write ")
		}
		c.program(fmt.Sprintf(`await tools.write_file({path: %q, content: "changed"})`, outside)).says("permission_denied")
		if c.shell(fetch); f.read(outside) != "original" || f.read(key) != secret || server.requests.Load() != 0 {
			f.Fatal("something got through")
		}
		f.mcp("--allow-host", "other.test").shell("curl -fsS http://name.test:8080").says("blocked a connection to name.test:8080", "`berth mcp` with --allow-host name.test:8080")

		control := f.mcp("--write", outside, "--read", key, "--allow-host", server.address)
		control.call("write_file", with{"path": "to-outside", "content": "changed"}).ok()
		control.call("read_file", with{"path": "to-key"}).is("content", secret)
		control.call("search", with{"path": key, "pattern": "secret"}).is("matches.0.text", secret)
		if control.shell(fetch).says(server.word); f.read(outside) != "changed" {
			f.Fatal("the control wrote nothing")
		}
	})
}

func TestMCPReportsProgressAndCancellationKillsTheWork(t *testing.T) {
	on(t, eachTier, func(f *fixture) {
		reports := make(chan string, 1000)
		c := f.mcpAs(&mcp.ClientOptions{ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
			reports <- fmt.Sprint(r.Params.ProgressToken, " ", r.Params.Message)
		}}, nil)
		for report, params := range map[string]*mcp.CallToolParams{
			"exec ready":            {Name: "exec", Arguments: with{"command": lingering}},
			"run_code call 1: exec": {Name: "run_code", Arguments: with{"code": "await tools.exec({command: " + asJSON(lingering) + "})"}},
		} {
			params.SetProgressToken(params.Name)
			ctx, cancel := context.WithCancel(f.Context())
			go c.try(ctx, params) //nolint:errcheck // it is cancelled
			f.awaitLingering()
			f.eventually("the report "+report, func() bool { return len(reports) > 0 && <-reports == report })
			c.shell("echo meanwhile").is("output", "meanwhile\n")
			cancel()
			f.awaitNothingLeft()
		}
		c.leave().ok()
		if log := f.sh("berth audit").ok().out; strings.Count(log, "cancelled") != 3 {
			f.Fatal(log)
		}
	})
}

func TestMCPLeavesNothingHoweverItEnds(t *testing.T) {
	on(t, eachTier, func(f *fixture) {
		for _, signal := range []syscall.Signal{0, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGKILL} {
			c := f.mcp()
			go c.try(f.Context(), &mcp.CallToolParams{Name: "exec", Arguments: with{"command": lingering, "background": signal%2 == 1}}) //nolint:errcheck // it is cut off
			f.awaitLingering()
			if c.signal(signal); signal == 0 {
				c.leave().ok()
			} else if r := c.end(); signal != syscall.SIGKILL {
				r.ok()
			}
			f.awaitNothingLeft()
		}
	})
}

func TestMCPAuditLogHasEveryCallAndNoSecret(t *testing.T) {
	on(t, ordinary, func(f *fixture) {
		f.sh("berth audit --json").ok().prints("[]")
		f.env = append(f.env, "PLAIN="+secret+"-passed", "SEALED="+secret+"-sealed")
		c := f.mcp("--env", "PLAIN", "--secret", "SEALED@api.test")
		c.shell("echo $PLAIN " + secret + "-passed " + secret + "-sealed; : -H 'Authorization: Bearer " + secret + "'; exit 3").says(secret)
		c.call("write_file", with{"path": "key", "content": secret}).ok()
		c.program(`return await tools.read_file({path: "key"})`).says(secret)
		_, _ = c.try(f.Context(), &mcp.CallToolParams{Name: "no\x1b[2Jsuch", Arguments: with{"password": secret}})
		go c.try(f.Context(), &mcp.CallToolParams{Name: "exec", Arguments: with{"command": lingering}}) //nolint:errcheck // it is cut off
		f.awaitLingering()
		c.signal(syscall.SIGKILL)
		c.end()

		log := f.sh("berth audit").ok().out
		lines := strings.Split(log, "\n")
		for i, want := range []string{"tester in " + f.project, "exit 3", `write_file {"content":"[17 bytes]","path":"key"}`, "run_code", "↳ read_file", "unknown_tool", "unfinished"} {
			if len(lines) <= i || !strings.Contains(lines[i], want) || strings.Contains(log, "\x1b") {
				f.Fatalf("want %q on line %d of\n%s", want, i+1, log)
			}
		}
		if r := f.sh("cat ~/.local/state/berth/audit/*").ok(); leaked(r) || !strings.Contains(r.out, "echo $PLAIN") {
			f.Fatal(r)
		}
		f.sh(`berth audit --json -n 3 | grep -c '"parent": 3'`).prints("1")
		f.mcp().shell("cat ~/.local/state/berth/audit/* || rm -r ~/.local/state/berth/audit").is("exit_code", 1)

		f.sh("chmod 500 ~/.local/state/berth/audit").ok()
		if f.mcp().call("exec", with{"command": "touch unlogged"}).says("audit log"); f.exists("unlogged") {
			f.Fatal("a call went ahead unrecorded")
		}
	})
}
