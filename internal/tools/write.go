package tools

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"syscall"

	"github.com/berth-sh/berth/internal/computers"
	"github.com/berth-sh/berth/internal/textfile"
	"github.com/berth-sh/berth/provider"
)

type writeArgs struct {
	Path    string `json:"path"`
	Content string `json:"content"`
	onComputer
}

type writeResult struct {
	Path string `json:"path"`
	Size int    `json:"size"`
	stamp
}

func writeTool() *Tool {
	return define(Tool{
		Name: "write_file", Title: "Write a file", Local: true,
		Description: "Create or replace a file, as UTF-8, and make its directories. To change a part of one, use edit_file.",
	}, (*Set).write)
}

func (s *Set) write(ctx context.Context, c *call, args writeArgs) (r writeResult, _ error) {
	if err := checkPath(args.Path); err != nil {
		return r, err
	} else if strings.HasSuffix(args.Path, "/") {
		return r, badArgs("path: %s names a directory", args.Path)
	}
	computer, err := s.useToChange(ctx, c, args.onComputer)
	if err != nil {
		return r, err
	}
	defer computer.Done()
	r.Path, r.Size = absolute(computer, args.Path), len(args.Content)
	return r, s.store(ctx, computer, r.Path, []byte(args.Content))
}

// store writes a file at an absolute path, and makes its directories.
func (s *Set) store(ctx context.Context, computer *computers.Computer, name string, data []byte) (err error) {
	s.editing.Lock()
	defer s.editing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, fileLimit)
	defer cancel()
	if err = replace(ctx, computer, name, data); errors.Is(err, fs.ErrNotExist) {
		if err = computer.MkdirAll(ctx, path.Dir(name)); err == nil {
			err = replace(ctx, computer, name, data)
		}
	}
	if err != nil {
		return explainFile(computer, "path", name, err, true)
	}
	return nil
}

// replace leaves the old content if it fails. Only a file that nothing can be renamed onto,
// such as one that is writable by itself, is written in place.
func replace(ctx context.Context, computer *computers.Computer, name string, data []byte) error {
	err := computer.WriteFileAtomic(ctx, name, data)
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EBUSY) {
		return computer.WriteFile(ctx, name, data)
	}
	return err
}

func (r *writeResult) reply() Reply {
	return Reply{Text: fmt.Sprintf("wrote %d bytes to %s", r.Size, r.Path)}
}

type editArgs struct {
	Path string `json:"path"`
	Old  string `json:"old_string"`
	New  string `json:"new_string"`
	All  bool   `json:"replace_all,omitempty"`
	onComputer
}

type editResult struct {
	Path         string `json:"path"`
	Replacements int    `json:"replacements"`
	// Line is where the first began.
	Line int `json:"line"`
	stamp
}

func editTool() *Tool {
	return define(Tool{
		Name: "edit_file", Title: "Edit a file", Local: true,
		Description: "Replace exact text in a file. old_string must be there just once, unless replace_all is set, so include enough around it. " +
			"The file keeps its encoding and line endings: write \\n either way.",
	}, (*Set).edit)
}

func (s *Set) edit(ctx context.Context, c *call, args editArgs) (r editResult, _ error) {
	switch err := checkPath(args.Path); {
	case err != nil:
		return r, err
	case args.Old == "":
		return r, badArgs("old_string: it is empty; to make a file, use write_file")
	case args.Old == args.New:
		return r, badArgs("new_string: it is the same as old_string")
	}
	computer, err := s.useToChange(ctx, c, args.onComputer)
	if err != nil {
		return r, err
	}
	defer computer.Done()
	s.editing.Lock()
	defer s.editing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, fileLimit)
	defer cancel()
	r.Path = absolute(computer, args.Path)
	data, err := readWhole(ctx, computer, r.Path)
	if err != nil {
		return r, explainFile(computer, "path", r.Path, err, false)
	}
	edited, err := textfile.Edit(data, args.Old, args.New, args.All)
	switch {
	case errors.Is(err, textfile.ErrNoMatch):
		return r, provider.Errorf(codeNoMatch, "old_string %w; read %s again", err, r.Path)
	case errors.Is(err, textfile.ErrAmbiguous):
		return r, provider.Errorf(codeAmbiguous, "old_string %w; include more around it, or set replace_all", err)
	case errors.Is(err, textfile.ErrTooLarge):
		return r, provider.Errorf(codeTooLarge, "%s was not edited: %w", r.Path, err)
	case err != nil:
		return r, provider.Errorf(codeNotText, "%s was not edited: %w", r.Path, err)
	}
	if err := replace(ctx, computer, r.Path, edited.Data); err != nil {
		return r, explainFile(computer, "path", r.Path, err, true)
	}
	r.Replacements, r.Line = len(edited.Lines), edited.Lines[0]
	return r, nil
}

func readWhole(ctx context.Context, computer *computers.Computer, name string) ([]byte, error) {
	switch info, err := computer.Stat(ctx, name); {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, syscall.EISDIR
	case info.Size() > textfile.MaxEdit:
		return nil, provider.Errorf(codeTooLarge, "it has %d bytes, and the limit is %d; change it with exec", info.Size(), textfile.MaxEdit)
	}
	return computer.ReadFile(ctx, name)
}

func (r *editResult) reply() Reply {
	if r.Replacements > 1 {
		return Reply{Text: fmt.Sprintf("replaced %d places in %s, from line %d on", r.Replacements, r.Path, r.Line)}
	}
	return Reply{Text: fmt.Sprintf("edited %s at line %d", r.Path, r.Line)}
}
