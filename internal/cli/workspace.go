package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/hostgit"
	"github.com/berth-sh/berth/internal/printable"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/workspace"
)

func workspaceCommands() []*cobra.Command {
	cmd := &cobra.Command{
		Use:   "workspace",
		Short: "Give each agent a git worktree of its own",
		Long: `Give each agent a git worktree of its own: a directory with a branch of this repository.
They are kept in ~/.local/share/berth/workspaces, or under $XDG_DATA_HOME.`,
		Example: `  dir=$(berth workspace add fix-login) && cd "$dir" && berth run --agent claude`,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(workspaceAddCommand(), workspaceLsCommand(), workspaceRmCommand())
	return []*cobra.Command{cmd}
}

// withWorktrees runs work, which an interrupt cancels so that it can clean up. A second ends berth.
func withWorktrees(ctx context.Context, doing string, work func(context.Context, *workspace.Git) error) error {
	git, err := workspace.NewGit(workspace.GitOptions{Denied: deniedIn})
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	defer slowly(doing)()
	return work(ctx, git)
}

// deniedIn returns the paths that the policy of the project at dir hides. It would not hide their copies.
func deniedIn(dir string, paths []string) ([]string, error) {
	p, err := project.Find(dir)
	if err != nil {
		return nil, err
	}
	settings, err := p.Copy(project.Request{Notify: func(string) {}}, project.SeesNamed) // restrictions need no trust
	if err != nil || settings.Denied == nil {
		return nil, err
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !settings.Denied(path) }), nil
}

func needBranch(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fmt.Errorf("name one branch, as in `%s fix-login`", cmd.CommandPath())
	}
	return nil
}

// oneLine joins the lines of git's messages.
func oneLine(message string) string {
	return strings.Join(strings.FieldsFunc(message, func(c rune) bool { return c == '\n' || c == '\r' }), " ")
}

func workspaceAddCommand() *cobra.Command {
	var base string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "add BRANCH",
		Short: "Make a branch's workspace, or find it, and print its path",
		Long: `Make a branch's workspace, or find it, and print its path.

A new branch starts from the base as origin has it now, and from your own if that cannot
be fetched. The workspace gets its submodules, its LFS files, and a copy of the ignored
files that .worktreeinclude lists. What you have trusted this project's berth.toml with
counts there too. One that exists is left as it is.`,
		Example: "  berth workspace add fix-login\n  berth workspace add backport --base release-2 --json",
		Args:    needBranch,
		RunE: func(cmd *cobra.Command, args []string) error {
			return withWorktrees(cmd.Context(), "checking out "+args[0], func(ctx context.Context, git *workspace.Git) error {
				forgetWorkspaces() // or one that was deleted by hand would come back with its trust
				w, err := git.Provision(ctx, workspace.Request{Repo: ".", Base: base, Branch: args[0]})
				if err != nil {
					return errors.New(oneLine(err.Error()))
				}
				p, err := currentProject()
				if err == nil {
					err = p.AdoptWorkspace(w.Path)
				}
				if err != nil {
					say("the workspace does not have this project's trust: " + err.Error())
				}
				if why := w.Base.FetchError; why != "" && why != hostgit.ErrNoOrigin.Error() {
					say(fmt.Sprintf("%s starts at the local %.12s, since the base was not fetched: %s", w.Branch, w.Base.SHA, oneLine(why)))
				}
				if base != "" && w.Base.Source == workspace.Existing {
					say("the branch " + w.Branch + " exists, so --base is ignored")
				}
				for _, warning := range w.Warnings {
					say(oneLine(warning))
				}
				if asJSON {
					return printJSON(cmd.OutOrStdout(), w)
				}
				_, err = fmt.Fprintln(cmd.OutOrStdout(), w.Path)
				return err
			})
		},
	}
	cmd.Flags().StringVar(&base, "base", "", "start a new branch from `BRANCH`, or a tag or commit (default: the current branch)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with the path, the branch and its base")
	return cmd
}

func workspaceLsCommand() *cobra.Command {
	var all, asJSON bool
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List this repository's workspaces",
		Example: "  berth workspace ls --json | jq -r '.[].path'",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withWorktrees(cmd.Context(), "listing", func(ctx context.Context, git *workspace.Git) error {
				repo := "."
				if all {
					repo = ""
				}
				entries, err := git.List(ctx, repo)
				if hostgit.Refused(err) {
					return fmt.Errorf("%s; --all lists the workspaces of every repository", oneLine(err.Error()))
				} else if err != nil {
					return err
				}
				if asJSON {
					return printJSON(cmd.OutOrStdout(), entries)
				}
				return printWorkspaces(cmd.OutOrStdout(), entries)
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "list those of every repository")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printWorkspaces(out io.Writer, entries []workspace.Entry) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "BRANCH\tSTATE\tPATH")
	for _, e := range entries {
		fmt.Fprintf(table, "%s\t%s\t%s\n", printable.Line(e.Branch), e.State, printable.Line(e.Path))
	}
	return table.Flush()
}

func workspaceRmCommand() *cobra.Command {
	var options workspace.ReleaseOptions
	cmd := &cobra.Command{
		Use:   "rm BRANCH",
		Short: "Remove a workspace, and keep its branch",
		Long: `Remove a workspace, and keep its branch. Its absolute path can stand for the branch.

It refuses while there are changes that are not committed, commits that are on no branch,
or commits in a submodule that are not pushed. Ignored files are removed without asking.`,
		Example: "  berth workspace rm fix-login",
		Args:    needBranch,
		RunE: func(cmd *cobra.Command, args []string) error {
			return withWorktrees(cmd.Context(), "removing "+args[0], func(ctx context.Context, git *workspace.Git) error {
				err := removeWorkspace(ctx, git, args[0], options)
				if errors.Is(err, workspace.ErrUnsaved) {
					return fmt.Errorf("%w; save it, or pass --discard", err)
				} else if err != nil {
					return errors.New(oneLine(err.Error()))
				}
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&options.Discard, "discard", false, "remove it even if that loses work")
	return cmd
}

func removeWorkspace(ctx context.Context, git *workspace.Git, name string, options workspace.ReleaseOptions) error {
	repo, path := ".", ""
	if filepath.IsAbs(name) { // its repository may be gone
		repo, path = "", fspath.Resolve(name).Path
	}
	entries, err := git.List(ctx, repo)
	for _, e := range entries {
		if e.Branch == name || e.Path == name || e.Path == path {
			defer forgetWorkspaces()
			return git.Release(ctx, e.Path, options)
		}
	}
	if err == nil {
		say("nothing to remove, since " + name + " has no workspace; `berth workspace ls` lists them")
	}
	return err
}

func forgetWorkspaces() {
	if err := project.ForgetWorkspaces(say); err != nil {
		say("cannot remove the caches of a workspace that is gone: " + err.Error())
	}
}
