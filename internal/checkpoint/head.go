package checkpoint

import (
	"context"
	"errors"
	"fmt"

	"github.com/berth-sh/berth/internal/gitmeta"
	"github.com/berth-sh/berth/internal/shell"
)

// ErrRepoLost says that a repository has been lost since a checkpoint.
var ErrRepoLost = errors.New("checkpoints do not hold .git, so restore it from a clone or a backup")

// repo is zero if there is none, or the tree is not on this host.
func (h *History) repo() (repo gitmeta.Repo) {
	if h.WorkTree != "" {
		repo, _ = gitmeta.Open(h.WorkTree)
	}
	return repo
}

// HeadSince returns a line for the user if git's HEAD has moved since a checkpoint, which no undo takes back.
func (h *History) HeadSince(ctx context.Context, id int) (line string, err error) {
	var then record
	if err := h.withStore(ctx, func(s *store) (err error) {
		then, err = s.record(id)
		return err
	}); err != nil || !then.hadRepo || h.WorkTree == "" {
		return "", err
	}
	repo := h.repo()
	now, sound := repo.Head()
	switch unknown := (gitmeta.Head{}); {
	case !sound || then.head.Commit != "" && !repo.MayHave(then.head.Commit):
		return "", fmt.Errorf("the git repository of checkpoint %d, on %s, is gone or damaged; %w", then.id, describe(then.head), ErrRepoLost)
	case now == then.head || now == unknown || then.head == unknown:
		return "", nil
	}
	return fmt.Sprintf("git's HEAD has moved since checkpoint %d, from %s to %s, and undo leaves it there; %s, and changes no file",
		then.id, describe(then.head), describe(now), wayBack(then.head, now)), nil
}

func describe(h gitmeta.Head) string {
	switch {
	case h == gitmeta.Head{}:
		return "an unknown commit"
	case h.Commit == "":
		return h.Branch + " with no commit"
	case h.Branch == "":
		return h.Commit[:min(len(h.Commit), 12)]
	}
	return fmt.Sprintf("%s at %.12s", h.Branch, h.Commit)
}

// wayBack avoids `git switch`, which would change the files that an undo has just put right.
func wayBack(to, from gitmeta.Head) string {
	ref := shell.Word("refs/heads/" + to.Branch)
	switch {
	case to.Branch == "":
		return fmt.Sprintf("`git update-ref --no-deref HEAD %.12s && git reset` moves it back", to.Commit)
	case to.Branch != from.Branch:
		return "`git symbolic-ref HEAD " + ref + " && git reset` goes back to that branch, as it is now"
	case to.Commit == "":
		return "`git update-ref -d " + ref + " && git reset` drops all of the branch's commits"
	}
	return fmt.Sprintf("`git reset %.12s` takes the later commits off the branch", to.Commit)
}
