package mcpserver

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// maxMessage bounds one message from the client.
const maxMessage = 128 << 20

// input is the client's messages, without the malformed ones, which it answers itself. For
// one of those the library would end the session, and with it the agent's processes.
type input struct {
	lines *bufio.Reader
	out   io.Writer
	// unread is the rest of a good line.
	unread []byte
}

func (in *input) Read(p []byte) (int, error) {
	for len(in.unread) == 0 {
		line, err := in.next()
		if len(line) == 0 && err != nil {
			return 0, err
		}
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		if err := checkMessage(line); err != nil {
			in.refuse(line, err)
		} else {
			in.unread = append(line, '\n') //nolint:gocritic // line is not used again
		}
	}
	n := copy(p, in.unread)
	in.unread = in.unread[n:]
	return n, nil
}

func (*input) Close() error { return nil }

// next returns a line, of which it keeps little more than maxMessage.
func (in *input) next() (line []byte, _ error) {
	for {
		part, err := in.lines.ReadSlice('\n')
		if len(line) <= maxMessage {
			line = append(line, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

func checkMessage(line []byte) error {
	switch {
	case len(line) >= maxMessage:
		return fmt.Errorf("the message has over %d MiB", maxMessage>>20)
	case !json.Valid(line):
		return errors.New("the line is not one JSON value")
	case line[0] == '[': // only one version of the protocol had them
		return errors.New("a batch is not accepted; send each message on a line of its own")
	}
	_, err := jsonrpc.DecodeMessage(line)
	return err
}

func (in *input) refuse(line []byte, why error) {
	var answer struct {
		Version string          `json:"jsonrpc"`
		ID      json.RawMessage `json:"id"`
		Error   jsonrpc.Error   `json:"error"`
	}
	var sent struct{ ID, Method, Result, Error json.RawMessage }
	code := int64(jsonrpc.CodeInvalidRequest)
	if _ = json.Unmarshal(line, &sent); !json.Valid(line) { // the first is for what can be read of it
		code = jsonrpc.CodeParseError
	}
	if sent.Method == nil && (sent.Result != nil || sent.Error != nil) {
		return // two sides that answered each other's errors would never stop
	}
	if !bytes.ContainsAny(sent.ID[:min(len(sent.ID), 1)], "{[tf") { // an ID is a string or a number
		answer.ID = sent.ID
	}
	answer.Version, answer.Error = "2.0", jsonrpc.Error{Code: code, Message: fmt.Sprintf("%.200s", why)}
	data, _ := json.Marshal(answer) // plain data
	_, _ = in.out.Write(slices.Concat(data, []byte("\n")))
}

// output keeps the library's messages and input's apart.
type output struct {
	mu sync.Mutex
	to io.Writer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.to.Write(p)
}

func (*output) Close() error { return nil }
