package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// mcpClient makes one call at a time, and searches the answer instead of parsing it.
type mcpClient struct {
	in     io.Writer
	out    *bufio.Reader
	lastID int
}

func (w *world) serveMCP(dir string, flags ...string) (*mcpClient, error) {
	cmd := exec.Command(w.berth, append([]string{"mcp"}, flags...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, w.env, os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	w.later(func() error { return errors.Join(in.Close(), cmd.Wait()) })
	c := &mcpClient{in: in, out: bufio.NewReaderSize(out, mib)}
	_, err := c.ask("initialize", `{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`, "serverInfo")
	if err == nil {
		_, err = fmt.Fprintln(in, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	}
	return c, err
}

// ask returns the size of an answer that has want in it.
func (c *mcpClient) ask(method, params, want string) (size int, _ error) {
	c.lastID++
	if _, err := fmt.Fprintf(c.in, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", c.lastID, method, params); err != nil {
		return 0, err
	}
	answer, err := c.out.ReadSlice('\n')
	if err == nil && !bytes.Contains(answer, []byte(want)) {
		err = fmt.Errorf("want %s in %s", want, answer)
	}
	return len(answer), err
}

func (c *mcpClient) tool(title, name, arguments, want string) entry {
	return timed(title, func() error {
		_, err := c.ask("tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, name, arguments), want)
		return err
	})
}

func mcpRaces(w *world) ([]race, error) {
	small, smallErr := w.repository("small", 100)
	large, largeErr := w.goTree(1)
	forkExec, lookErr := w.forkExec()
	if err := errors.Join(smallErr, largeErr, lookErr); err != nil {
		return nil, err
	}
	c, err := w.serveMCP(small)
	if err != nil {
		return nil, err
	}
	searcher, err := w.serveMCP(large)
	if err != nil {
		return nil, err
	}
	return []race{{
		title: "exec of true over MCP", rounds: 300,
		entries: []entry{
			c.tool("berth", "exec", `{"command":"true"}`, `"exit_code":0`),
			forkExec,
			w.command("bash -c true", small, "bash", "-c", "true"),
			c.tool("run_code of return 1", "run_code", `{"code":"return 1"}`, `"value":1`),
		},
		ratios: []ratio{{of: "berth", to: bare, atMost: 5}, {of: "berth", to: "bash -c true"}},
	}, {
		title: "the list of tools", rounds: 1, unit: "B", atMost: 10_000,
		entries: []entry{{"tools/list", func() (float64, error) {
			size, err := c.ask("tools/list", "{}", "run_code")
			return float64(size), err
		}}},
	}, {
		title: "searching the contents of the Go distribution", rounds: 15,
		entries: []entry{
			searcher.tool("berth", "search", `{"pattern":"func Print(ln|f)\\("}`, "fmt/print.go"),
			w.command("rg", large, "rg", "--hidden", "-g", "!.git", "-n", `func Print(ln|f)\(`, "."),
		},
		ratios: []ratio{{of: "berth", to: "rg"}},
	}}, nil
}
