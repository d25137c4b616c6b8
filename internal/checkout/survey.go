package checkout

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/hostgit"
	"github.com/berth-sh/berth/internal/printable"
)

//go:embed scratch.sh
var scratchScript string

// maxTips bounds the branches, tags and stashes that one repository may have news on.
const maxTips = 100

// finding is how one repository stands.
type finding struct {
	*Account
	// sh runs git in its scratch repository, whose index has the files as they are.
	sh *shell
	// submodules are those of its own that were found.
	submodules []*finding

	state State
	// had are the Base and the Known commits, as far as the machine still has them.
	had []string
	// loose are commits that may be on no branch. A checkout starts detached, so one
	// `git switch` can leave all its work there.
	loose []string
	// ahead counts the commits of Head that are news, and dirty says that the files differ from it.
	ahead int
	dirty bool
	// tips have more commits that are news.
	tips []tip
}

type tip struct{ name, commit string }

func (f *finding) commits() (commits []string) {
	if f.state.Head != "" {
		commits = append(commits, f.state.Head)
	}
	for _, t := range f.tips {
		commits = append(commits, t.commit)
	}
	return commits
}

// unsaved describes the work that is nowhere else.
func (f *finding) unsaved() (work []string) {
	if f.ahead > 0 {
		work = append(work, count(f.ahead, "commit"))
	}
	if f.dirty && f.state != f.Baseline && f.state != f.Last.State {
		work = append(work, "uncommitted changes")
	}
	for _, t := range f.tips[:min(len(f.tips), 3)] {
		work = append(work, "commits on "+printable.Line(t.name))
	}
	if f.Path != "" && len(work) > 0 {
		work[len(work)-1] += " in the submodule " + f.Path
	}
	return work
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Unsaved describes the work in a checkout that has not been pulled, or returns "".
func (l Ledger) Unsaved(ctx context.Context, m Machine) (string, error) {
	var work []string
	err := l.survey(ctx, m, func(found []*finding) error {
		for _, f := range slices.Backward(found) {
			work = append(work, f.unsaved()...)
		}
		return nil
	})
	return strings.Join(work, ", "), err
}

// survey hands use a finding for each repository, submodules first.
func (l Ledger) survey(ctx context.Context, m Machine, use func([]*finding) error) error {
	if len(l) == 0 {
		return errors.New("the machine's record says nothing of its checkout")
	}
	top := &shell{machine: m}
	scratch := top.run(ctx, "", "mktemp", "-d")
	if top.err != nil {
		return top.err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		top.run(ctx, "", "rm", "-rf", "--", scratch)
	}()
	var found, orphans []*finding
	for i, account := range slices.Backward(l) {
		f := &finding{Account: account, sh: &shell{machine: m, dir: account.Path}}
		f.sh.env = append(identity{}.env(), "GIT_DIR="+path.Join(scratch, strconv.Itoa(i)), "GIT_WORK_TREE=.")
		switch exists := f.open(ctx); {
		case f.sh.err != nil:
			return f.sh.err
		case !exists && account.Path != "":
			continue // what is there counts as its parent's files
		}
		orphans = slices.DeleteFunc(orphans, func(sub *finding) bool {
			own := f.Path == "" || fspath.Below(sub.Path, f.Path)
			if own {
				f.submodules = append(f.submodules, sub)
			}
			return own
		})
		f.state.Tree = f.stageAll(ctx)
		if f.findNews(ctx); f.sh.err != nil {
			return f.sh.err
		}
		found, orphans = append(found, f), append(orphans, f)
	}
	return use(found)
}

// open makes the scratch repository, and reports whether the machine's has a commit.
func (f *finding) open(ctx context.Context) bool {
	f.loose = strings.Fields(f.sh.run(ctx, "", "sh", "-c", scratchScript, "sh", objectFormat(f.Base)))
	if f.Path != "" && (errors.Is(f.sh.err, fs.ErrNotExist) || errors.Is(f.sh.err, syscall.ENOTDIR)) {
		f.sh.err = nil
		return false
	}
	if head := f.present(ctx, "HEAD"); len(head) > 0 {
		f.state.Head = head[0]
	}
	f.had = f.present(ctx, append([]string{f.Base}, f.Known...)...)
	return f.state.Head != ""
}

// present returns the commits that the machine has.
func (f *finding) present(ctx context.Context, revisions ...string) (commits []string) {
	for line := range strings.SplitSeq(f.sh.feed(ctx, lines(revisions), "cat-file", "--batch-check=%(objectname) %(objecttype)"), "\n") {
		if commit, ok := strings.CutSuffix(line, " commit"); ok && len(commits) < len(revisions) {
			commits = append(commits, f.sh.name(commit))
		}
	}
	return commits
}

func (f *finding) findNews(ctx context.Context) {
	sh, old := f.sh, slices.Clone(f.had)
	if head := f.state.Head; head == "" {
		f.dirty = true
	} else {
		f.dirty = sh.git(ctx, "rev-parse", head+"^{tree}") != f.state.Tree
		n, err := strconv.Atoi(sh.git(ctx, append([]string{"rev-list", "--count", head, "--not"}, old...)...))
		f.ahead, sh.err, old = n, cmp.Or(sh.err, err), append(old, head)
	}
	listed := f.unmerged(ctx, old)
	if len(f.present(ctx, "refs/stash")) > 0 {
		for i, commit := range strings.Fields(sh.git(ctx, "rev-list", "--walk-reflogs", "refs/stash")) {
			listed = append(listed, tip{"stash-" + strconv.Itoa(i), commit})
		}
	}
	for ; len(listed) > 0 && sh.err == nil; listed = listed[1:] {
		if name, commit := listed[0].name, sh.name(listed[0].commit); !slices.Contains(old, commit) {
			f.tips, old = append(f.tips, tip{name[:min(len(name), 60)], commit}), append(old, commit)
		}
		if len(f.tips) > maxTips {
			sh.err = fmt.Errorf("the checkout has new commits on over %d branches, tags and stashes; delete some", maxTips)
		}
	}
	f.findLoose(ctx, old)
}

// unmerged returns the branches and tags that old does not lead to.
func (f *finding) unmerged(ctx context.Context, old []string) (tips []tip) {
	// Before git 2.45, for-each-ref itself takes only one layer off a tag of a tag.
	args := []string{"for-each-ref", "--format=%(objectname)^{commit} %(refname:lstrip=2)"}
	for _, commit := range old {
		args = append(args, "--no-merged="+commit)
	}
	refs := f.sh.git(ctx, append(args, "refs/heads", "refs/tags")...)
	if refs == "" {
		return nil
	}
	// A ref's name can have any space but ASCII's.
	for line := range strings.SplitSeq(f.sh.feed(ctx, refs+"\n", "cat-file", "--batch-check=%(objectname) %(rest)"), "\n") {
		commit, name, _ := strings.Cut(line, " ")
		tips = append(tips, tip{name, commit})
	}
	return tips
}

// findLoose adds a tip for each line of loose commits that old does not lead to. Those
// over maxTips wait for the next pull.
func (f *finding) findLoose(ctx context.Context, old []string) {
	revisions := slices.DeleteFunc(f.loose, func(commit string) bool { return len(commit) != len(f.Base) || slices.Contains(old, commit) })
	if len(revisions) == 0 {
		return
	}
	for _, commit := range old {
		revisions = append(revisions, "^"+commit)
	}
	for len(f.tips) < maxTips {
		newest := f.sh.feed(ctx, lines(revisions), "rev-list", "-1", "--topo-order", "--ignore-missing", "--stdin")
		if newest == "" || f.sh.name(newest) == "" {
			return
		}
		f.tips, revisions = append(f.tips, tip{"detached-" + newest[:10], newest}), append(revisions, "^"+newest)
	}
}

const gitlink = "160000"

// stageAll returns the tree of the files as they are. git would run itself in any
// repository that the index names, so none is named while it looks.
func (f *finding) stageAll(ctx context.Context) string {
	sh := f.sh
	var edits strings.Builder
	var overlooked, skipped []string
	links := map[string]string{}
	for _, entry := range hostgit.Split(sh.git(ctx, "ls-files", "-z", "-v", "--stage")) {
		info, name, _ := strings.Cut(entry, "\t")
		switch fields := strings.Fields(info); {
		case len(fields) == 4 && fields[1] == gitlink:
			links[name] = sh.name(fields[2])
			fmt.Fprintf(&edits, "0 %s\t%s\x00", links[name], name)
		case strings.HasPrefix(info, "h "):
			overlooked = append(overlooked, name)
		case strings.HasPrefix(info, "S "), strings.HasPrefix(info, "s "):
			overlooked, skipped = append(overlooked, name), append(skipped, name)
		}
	}
	f.edit(ctx, edits.String())
	f.mark(ctx, "--no-assume-unchanged", overlooked)
	f.unskip(ctx, skipped)
	f.enterNested(ctx)
	sh.git(ctx, "add", "--all")

	// A submodule that was never filled is an empty directory.
	var unfilled strings.Builder
	for name, commit := range links {
		if !f.isSubmodule(name) && utf8.ValidString(name) && sh.run(ctx, "", "sh", "-c", `if [ -d "./$1" ]; then ls -A "./$1"; else echo gone; fi`, "sh", name) == "" {
			fmt.Fprintf(&unfilled, "%s %s\t%s\x00", gitlink, commit, name)
		}
	}
	f.edit(ctx, unfilled.String())
	return f.treeWith(ctx, func(sub *finding) string { return sub.state.Head })
}

func (f *finding) mark(ctx context.Context, flag string, names []string) {
	if len(names) > 0 {
		f.sh.feed(ctx, strings.Join(names, "\x00")+"\x00", "update-index", "-z", flag, "--stdin")
	}
}

// unskip has git look at the skipped files that are there. A sparse checkout has not deleted the others.
func (f *finding) unskip(ctx context.Context, skipped []string) {
	if len(skipped) == 0 {
		return
	}
	f.mark(ctx, "--no-skip-worktree", skipped)
	missing := map[string]bool{}
	for _, name := range hostgit.Split(f.sh.git(ctx, "ls-files", "-z", "--deleted")) {
		missing[name] = true
	}
	f.mark(ctx, "--skip-worktree", slices.DeleteFunc(skipped, func(name string) bool { return !missing[name] }))
}

func (f *finding) edit(ctx context.Context, entries string) {
	if entries != "" {
		f.sh.feed(ctx, entries, "update-index", "-z", "--add", "--replace", "--index-info")
	}
}

func (f *finding) isSubmodule(name string) bool {
	return slices.ContainsFunc(f.submodules, func(sub *finding) bool { return sub.Path == path.Join(f.Path, name) })
}

// enterNested has git take the files of the repositories that were made in the machine,
// which it does for a directory that the index has an entry in. Otherwise it would record
// only a commit that nobody else has.
func (f *finding) enterNested(ctx context.Context) {
	const deepest = 16
	for range deepest {
		var entries strings.Builder
		for _, name := range hostgit.Split(f.sh.git(ctx, "ls-files", "-z", "--others", "--exclude-standard")) {
			if dir, nested := strings.CutSuffix(name, "/"); nested && !f.isSubmodule(dir) {
				fmt.Fprintf(&entries, "100644 %s\t%s/.berth-no-such-file\x00", f.Base, dir)
			}
		}
		// Git only warns of a directory that it passes over.
		if f.sh.err == nil && strings.Contains(f.sh.said, "could not open directory") {
			f.sh.err = fmt.Errorf("in the machine: %s; make it readable, or ignore it", f.sh.said)
		}
		if entries.Len() == 0 {
			return
		}
		f.edit(ctx, entries.String())
	}
	f.sh.err = cmp.Or(f.sh.err, fmt.Errorf("the checkout has repositories nested over %d deep", deepest))
}

// treeWith returns the tree in which each submodule is at the given commit.
func (f *finding) treeWith(ctx context.Context, commit func(*finding) string) string {
	var entries strings.Builder
	for _, sub := range f.submodules {
		fmt.Fprintf(&entries, "%s %s\t%s\x00", gitlink, commit(sub), strings.TrimPrefix(sub.Path[len(f.Path):], "/"))
	}
	f.edit(ctx, entries.String())
	return f.sh.name(f.sh.git(ctx, "write-tree"))
}
