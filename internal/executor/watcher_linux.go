package executor

import (
	"sync"

	"github.com/berth-sh/berth/internal/guard"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/internal/sandbox"
)

// watcher checks a project's workspace after each call that could change it.
// Calls overlap, so all share one baseline, taken when none was under way. What
// the user changes while nothing runs is then never mistaken for an agent's work.
type watcher struct {
	mu    sync.Mutex
	watch *guard.Watch
	// outlook and tier are what the watch began with. It outlasts its users if it can rest.
	outlook *project.Outlook
	tier    sandbox.Tier
	users   int
	// outlived is set once the baseline has served an earlier check, and hinted
	// once the user has been told what that means.
	outlived, hinted bool
}

// watched is what the watcher knows of one sandbox.
type watched struct {
	users int
	// witness is the watch that its init knows of.
	witness *guard.Watch
	// written is its count of writes at the last check.
	written int64
	// unsaved has what was last said of each of its copies.
	unsaved map[string]string
}

func (w *watcher) enter(outlook *project.Outlook, b *box) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.users == 0 {
		if err := w.begin(outlook, b.Report().Tier); err != nil {
			return err
		}
		w.outlived, w.hinted = false, false
	}
	if w.users > 0 {
		w.watch.Admit(outlook.View)
	}
	if b.watched.witness != w.watch {
		b.Witness(w.watch.Record())
		b.watched.witness = w.watch
	}
	w.users++
	b.watched.users++
	return nil
}

func (w *watcher) begin(outlook *project.Outlook, tier sandbox.Tier) (err error) {
	if w.watch != nil && outlook == w.outlook && tier == w.tier && w.watch.Resume() == nil {
		return nil
	}
	w.drop()
	w.outlook, w.tier = outlook, tier
	w.watch, err = outlook.Watch(tier)
	return err
}

// prepare takes the baseline ahead of the first call.
func (w *watcher) prepare(outlook *project.Outlook, tier sandbox.Tier) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watch == nil && w.begin(outlook, tier) == nil && !w.watch.RestUnused() {
		w.watch = nil
	}
}

func (w *watcher) drop() {
	if w.watch != nil && w.users == 0 {
		w.watch.Cancel()
		w.watch = nil
	}
}

// tidy gives up a watch that is resting.
func (w *watcher) tidy() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.drop()
}

// leave checks the workspace, and returns what is news.
func (w *watcher) leave(b *box, wrote bool) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.check(b, wrote, min(b.watched.users, 1))
}

// dismiss is leave for all that still use a sandbox that has been stopped.
func (w *watcher) dismiss(b *box) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.check(b, true, b.watched.users)
}

func (w *watcher) check(b *box, wrote bool, leaving int) (news []string) {
	if leaving == 0 {
		return nil
	}
	written := b.Written()
	news = w.watch.Check(wrote || written != b.watched.written || written < 0 || b.Ended())
	if len(news) > 0 && w.outlived && !w.hinted {
		w.hinted = true
		news = append(news, "while any of the agent's processes runs, berth cannot tell your changes from its own; "+
			"if that was you, end its background jobs and make the change again")
	}
	w.outlived = true
	unsaved := map[string]string{}
	for _, c := range b.ChangedCopies() {
		notice := project.Unsaved(c)
		if unsaved[c.Path] = notice; notice != "" && notice != b.watched.unsaved[c.Path] {
			news = append(news, notice)
		}
	}
	b.watched.written, b.watched.unsaved = written, unsaved
	b.watched.users -= leaving
	if w.users -= leaving; w.users == 0 && !w.watch.Rest() {
		w.watch = nil
	}
	return news
}
