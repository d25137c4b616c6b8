package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/berth-sh/berth/code"
)

func codeCommand() *cobra.Command {
	options := code.Options{NoSpare: true, Notify: say}
	var machine string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "code [FILE|-]",
		Short: "Run a TypeScript or JavaScript program in a sandbox",
		Long: `Run a TypeScript or JavaScript program in a sandbox, and print its logs and the value it returns.

The program is the body of an async function, from FILE or stdin. The engine quickjs is
built in, and reaches no files or network. With node, the mode says what it may do.
The exit code is 1 if the program failed, and 125 if berth did.`,
		Example: `  echo 'return 6 * 7' | berth code
  berth code --engine node --mode workspace-write script.ts
  berth code --on dev --timeout 10s --json script.ts`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if flags := cmd.Flags(); flags.Changed("timeout") && options.Timeout == 0 {
				return errors.New("--timeout: want a positive duration, such as 90s or 10m")
			} else if flags.Changed("on") && machine == "" {
				return errors.New("--on: want a machine's name; `berth ls` lists them")
			}
			program, err := readProgram(args)
			if err != nil {
				return err
			}
			result, err := runProgram(cmd.Context(), options, machine, program)
			if err != nil {
				return err
			}
			return printResult(cmd.OutOrStdout(), result, asJSON)
		},
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&options.Engine), "engine", string(code.QuickJS), "run it with `ENGINE`: quickjs or node")
	flags.StringVar((*string)(&options.Mode), "mode", string(code.ReadOnly), "confine it by `MODE`: read-only, workspace-write or danger-full-access")
	flags.StringVar(&machine, "on", "", "run it in the machine `NAME`")
	flags.Func("timeout", "end it after `DURATION` (default 2m)", setDuration(&options.Timeout))
	flags.BoolVar(&asJSON, "json", false, "print the result as JSON")
	return cmd
}

func readProgram(args []string) (string, error) {
	var program []byte
	var err error
	switch {
	case len(args) == 0 && term.IsTerminal(0):
		return "", errors.New("no program to run; try `echo 'return 6 * 7' | berth code`")
	case len(args) == 0 || args[0] == "-":
		program, err = io.ReadAll(os.Stdin)
	default:
		program, err = os.ReadFile(args[0])
	}
	return string(program), err
}

func runProgram(ctx context.Context, options code.Options, machine, program string) (code.Result, error) {
	if machine != "" {
		m, done, err := attach(ctx, machine)
		if err != nil {
			return code.Result{}, err
		}
		defer done()
		options.Machine = m
	}
	options.MaxTimeout = options.Timeout
	runtime, err := code.New(options)
	if err != nil {
		return code.Result{}, err
	}
	request, err := runtime.Resolve(code.Request{Program: program})
	if err != nil {
		return code.Result{}, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// Until signals are caught, one ends berth, and that the program.
	go func() {
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
		cancel(fmt.Errorf("berth got the signal %q", <-signals))
	}()
	result, err := runtime.Run(ctx, request)
	return result, errors.Join(err, runtime.Close())
}

func printResult(to io.Writer, result code.Result, asJSON bool) error {
	out := bufio.NewWriter(to)
	value := result.Value
	if asJSON {
		// The value goes in by hand, since it may be too deep for an encoder.
		result.Value = nil
		text, err := json.Marshal(result)
		if err != nil {
			return err
		}
		at := strings.LastIndex(string(text), `,"sandbox":`)
		if _, _ = out.Write(text[:at]); value != nil {
			fmt.Fprintf(out, `,"value":%s`, value)
		}
		fmt.Fprintf(out, "%s\n", text[at:])
	} else {
		for _, entry := range result.Logs {
			fmt.Fprintln(out, strings.TrimSuffix(entry, "\n"))
		}
		if value != nil {
			fmt.Fprintf(out, "%s\n", value)
		}
	}
	if err := out.Flush(); err != nil || result.Error == nil {
		return err
	}
	if !asJSON {
		for line := range strings.Lines(result.Error.Error()) {
			say(strings.TrimSuffix(line, "\n"))
		}
	}
	return exitCode(1)
}
