// Package tools is what a model can do with its computers: each tool's words, schemas and work.
// It knows no protocol, so a client's calls and a program's take the same way.
package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/berth-sh/berth/internal/computers"
	"github.com/berth-sh/berth/provider"
)

// Tool is one that a model can call.
type Tool struct {
	Name, Title, Description string
	Input, Output            *jsonschema.Schema
	// ReadOnly tools change nothing. Local ones reach only the computer's own files.
	ReadOnly, Local bool
	// Desktop tools are listed only while there is one.
	Desktop bool

	// savesItself spares a desktop tool the checkpoint, which it takes if it needs one.
	savesItself bool
	// vet only checks arguments.
	vet func(arguments json.RawMessage) error
	run func(_ *Set, _ context.Context, _ *call, arguments json.RawMessage) (Reply, error)
}

// Reply is the outcome of a call.
type Reply struct {
	// Data is a JSON object, and Text the same for a reader.
	Data json.RawMessage
	Text string
	// Images go with it.
	Images []Image
	// Failure is nil unless the call did not work.
	Failure *Failure
	// exitCode and outcome, if set, are for the audit log.
	exitCode *int
	outcome  string
}

// Image is a picture for the model to see.
type Image struct {
	MIMEType string
	Data     []byte
}

// Caller is whoever makes a call.
type Caller struct {
	// Client is the name that it goes by.
	Client string
	// Ask may be nil. AskNow is for a call that cannot be made again, and may be nil too.
	Ask, AskNow computers.Ask
	// Watch, if set, gets a function that tells how the call is doing.
	Watch func(status func() string)

	// program is the call of run_code from which this one comes, or nil.
	program *call
	// parent is the number of the call that makes this one, or zero.
	parent int
}

// call is one that is in progress.
type call struct {
	Caller
	number int
	// computer is the one that it has used, if any.
	computer string
	// notes are for the model, beside the result.
	notes []string
	// images are those that its program has read.
	images imageList
}

// The most bytes of text in a result. A program's costs the model nothing.
const (
	outputBudget  = 16 << 10
	fileBudget    = 40 << 10
	programBudget = 8 << 20
)

func (c *call) budget(forModel int) int {
	if c.program != nil {
		return programBudget
	}
	return forModel
}

func (c *call) watch(status func() string) {
	if c.Watch != nil {
		c.Watch(status)
	}
}

// onComputer is in the arguments of each tool that works on one.
type onComputer struct {
	Computer string `json:"computer,omitempty"`
}

// stamp is in each result.
type stamp struct {
	Computer string   `json:"computer"`
	Notes    []string `json:"notes,omitempty"`
}

func (s *stamp) set(c *call) { s.Computer, s.Notes = c.computer, c.notes }

// result is what a tool returns.
type result[R any] interface {
	*R
	set(*call)
	// reply has all but the Data. Without Text, a reader gets that.
	reply() Reply
}

// define completes t with the schemas of work's types, which limits refine.
func define[A, R any, P result[R]](t Tool, work func(*Set, context.Context, *call, A) (R, error), limits ...limit) *Tool {
	t.Input, t.Output = schemaOf[A](), schemaOf[R]()
	for _, l := range limits {
		l(t.Input)
	}
	checker := newChecker(t.Input)
	parse := func(arguments json.RawMessage) (args A, _ error) {
		checked, err := checker.check(arguments)
		if err == nil {
			err = json.Unmarshal(checked, &args)
		}
		if own, ok := any(args).(interface{ check() error }); ok && err == nil {
			err = own.check()
		}
		if _, coded := errors.AsType[provider.Code](err); err != nil && !coded {
			err = badArgs("%v", err)
		}
		return args, err
	}
	t.vet = func(arguments json.RawMessage) error {
		_, err := parse(arguments)
		return err
	}
	t.run = func(s *Set, ctx context.Context, c *call, arguments json.RawMessage) (Reply, error) {
		args, err := parse(arguments)
		if err != nil {
			return Reply{}, err
		}
		r, err := work(s, ctx, c, args)
		if err != nil {
			return Reply{}, err
		}
		P(&r).set(c)
		reply := P(&r).reply()
		if reply.Data = encode(r); reply.Text == "" {
			reply.Text = string(reply.Data)
			return reply, nil
		}
		for _, note := range c.notes {
			reply.Text += "\n[" + note + "]"
		}
		return reply, nil
	}
	return &t
}

// encode is for plain data. It leaves "<" and "&" as they are, which a model reads better.
func encode[V any](v V) json.RawMessage {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}
