package console

import (
	"context"
	"net/http"
	"slices"
	"strconv"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/web"
)

// What one page can show.
const (
	maxPatch   = 1 << 20
	maxChanges = 1000
)

// head keeps the beginning of what is written to it.
type head struct {
	data []byte
	cut  bool
}

func (h *head) Write(data []byte) (int, error) {
	kept := data[:min(len(data), maxPatch-len(h.data))]
	h.data, h.cut = append(h.data, kept...), h.cut || len(kept) < len(data)
	return len(data), nil
}

func showChanges(w http.ResponseWriter, r *http.Request, m *berth.Machine) (err error) {
	var shown struct {
		Checkpoints []berth.Checkpoint `json:"checkpoints"`
		// Since is zero if there is no checkpoint.
		Since   int            `json:"since"`
		Changes []berth.Change `json:"changes"`
		Total   int            `json:"total"`
		Patch   string         `json:"patch"`
		Cut     bool           `json:"cut"`
	}
	if shown.Checkpoints, err = m.Checkpoints(r.Context()); err != nil {
		return err
	}
	if len(shown.Checkpoints) > 0 {
		wanted, _ := strconv.Atoi(r.URL.Query().Get("since")) // or the current one
		i := slices.IndexFunc(shown.Checkpoints, func(c berth.Checkpoint) bool { return c.ID == wanted })
		if i < 0 {
			i = max(0, slices.IndexFunc(shown.Checkpoints, func(c berth.Checkpoint) bool { return c.Current }))
		}
		var patch head
		shown.Since = shown.Checkpoints[i].ID
		changes, err := m.Diff(r.Context(), shown.Since, &patch)
		if err != nil {
			return err
		}
		shown.Changes, shown.Total, shown.Patch, shown.Cut = changes[:min(len(changes), maxChanges)], len(changes), string(patch.data), patch.cut
	}
	web.Reply(w, http.StatusOK, shown)
	return nil
}

func undo(w http.ResponseWriter, r *http.Request, m *berth.Machine) error {
	id, err := strconv.Atoi(r.URL.Query().Get("to"))
	if err != nil || id < 1 {
		return web.Errorf(http.StatusBadRequest, "to: want the number of a checkpoint")
	}
	// Closing the page must not leave it half done.
	undone, err := m.Undo(context.WithoutCancel(r.Context()), id, berth.UndoOptions{})
	if err == nil {
		web.Reply(w, http.StatusOK, undone)
	}
	return err
}
