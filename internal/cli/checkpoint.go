package cli

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-sh/berth/internal/checkpoint"
	"github.com/berth-sh/berth/internal/checkpoint/site"
	"github.com/berth-sh/berth/internal/fleet"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/internal/shell"
)

func checkpointCommands() []*cobra.Command {
	commands := []*cobra.Command{checkpointCommand(), logCommand(), diffCommand(), undoCommand()}
	for _, cmd := range commands {
		cmd.Flags().String("on", "", "use the tree of the lasting machine `NAME`, not this project's")
	}
	return commands
}

func checkpointCommand() *cobra.Command {
	var message string
	cmd := &cobra.Command{
		Use:   "checkpoint [-m TEXT]",
		Short: "Save the project's files, to compare with or go back to",
		Long: `Save the project's files as they are, committed or not, and print the checkpoint's ID.

Ignored files are left out and never touched, except those that .worktreeinclude lists.
What the policy hides is left out too. So is the project's own .git: a checkpoint cannot
bring back commits, branches or a deleted repository, so push what you cannot lose.

Checkpoints live in berth's state. Those of the last 7 days are kept, and always the 20 newest.`,
		Example: `  berth checkpoint -m "before the refactoring"
  berth run --checkpoint --agent claude
  berth diff --stat
  berth undo`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("a message needs -m, as in `berth checkpoint -m " + shell.Word(strings.Join(args, " ")) + "`; `berth log` lists the checkpoints")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withHistory(cmd, func(ctx context.Context, h *checkpoint.History) error {
				id, err := save(ctx, h, message)
				if err == nil {
					_, err = fmt.Fprintln(cmd.OutOrStdout(), id)
				}
				return err
			})
		},
	}
	cmd.Flags().StringVarP(&message, "message", "m", "", "describe it with `TEXT`")
	return cmd
}

func save(ctx context.Context, h *checkpoint.History, message string) (id int, err error) {
	defer slowly("taking a checkpoint")()
	saved, err := h.Save(ctx, message)
	if len(saved.Unreadable) > 0 {
		say("the checkpoint lacks what cannot be read: " + aFew(saved.Unreadable))
	}
	return saved.ID, err
}

func aFew(paths []string) string {
	const most = 5
	if len(paths) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(paths[:most], ", "), len(paths)-most)
	}
	return strings.Join(paths, ", ")
}

// saveBeforeRun takes the checkpoint of `berth run`, under the command's own policy.
func saveBeforeRun(ctx context.Context, request *project.Request, command string) error {
	// The policy is worked out again for the sandbox, and has the same to say.
	said, notify := map[string]bool{}, request.Notify
	first := *request
	first.Notify = func(line string) {
		said[line] = true
		notify(line)
	}
	request.Notify = func(line string) {
		if !said[line] {
			notify(line)
		}
	}
	p, err := currentProject()
	if err != nil {
		return err
	}
	h, err := site.OfProject(p, first)
	if err == nil {
		const longest = 100
		message := []rune("before " + command)
		if len(message) > longest {
			message = append(message[:longest], '…')
		}
		_, err = save(ctx, h, string(message))
	}
	return err
}

// withHistory runs work, which an interrupt cancels so that it leaves no temporary file.
func withHistory(cmd *cobra.Command, work func(context.Context, *checkpoint.History) error) error {
	if err := checkOn(cmd.Flags(), new(pflag.FlagSet)); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	if name := cmd.Flag("on").Value.String(); name != "" {
		return withMachineHistory(ctx, name, work)
	}
	p, err := currentProject()
	if err != nil {
		return err
	}
	h, err := site.OfProject(p, project.Request{Notify: say})
	if err != nil {
		return err
	}
	if err = work(ctx, h); errors.Is(err, checkpoint.ErrNone) {
		return noCheckpoint(ctx, cmd)
	}
	return err
}

// noCheckpoint says that there is none, and where those are that the user may have meant.
func noCheckpoint(ctx context.Context, cmd *cobra.Command) error {
	p, err := currentProject()
	if err != nil || cmd.Flag("on").Changed {
		return checkpoint.ErrNone
	}
	f := &fleet.Fleet{Notify: say}
	defer f.Close() //nolint:errcheck // it holds no lease
	if names := site.Sharing(ctx, f, p.Root); len(names) > 0 {
		return fmt.Errorf("this project's checkpoints were taken in a machine (%s), and are kept with it; try `%s --on %s`", aFew(names), cmd.CommandPath(), names[0])
	}
	return checkpoint.ErrNone
}

// reportHead says what has become of git's HEAD since a checkpoint.
func reportHead(ctx context.Context, h *checkpoint.History, id int) error {
	line, err := h.HeadSince(ctx, id)
	if line != "" {
		say(line)
	}
	return err
}

func withMachineHistory(ctx context.Context, name string, work func(context.Context, *checkpoint.History) error) error {
	f := &fleet.Fleet{Notify: say, Progress: progress}
	defer f.Close() //nolint:errcheck // it holds no lease
	link, err := f.Reach(ctx, name)
	if err != nil {
		return err
	}
	tether, err := f.Tie(ctx, link, false)
	if err != nil {
		say(err.Error())
	}
	defer tether.Close()
	h, err := site.OfMachine(tether)
	if err != nil {
		return err
	}
	return work(ctx, h)
}

// checkpointID returns zero, for the current one, if there is no argument.
func checkpointID(args []string) (int, error) {
	if len(args) == 0 {
		return 0, nil
	}
	id, err := strconv.Atoi(args[0])
	if err != nil || id < 1 {
		return 0, errors.New(strconv.Quote(args[0]) + " is no checkpoint's ID; `berth log` lists them")
	}
	return id, nil
}
