package console

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/desktop"
	"github.com/berth-sh/berth/internal/activity"
	"github.com/berth-sh/berth/internal/fleet"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/internal/web"
)

// stallLimit drops a page that has stopped reading.
const stallLimit = 30 * time.Second

// sendLine adds to an answer that has a JSON value to a line.
func sendLine[V any](w http.ResponseWriter, v V) error {
	w.Header().Set("Content-Type", "application/x-ndjson")
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(stallLimit))
	defer control.SetWriteDeadline(time.Time{}) //nolint:errcheck // as above
	_, err := w.Write(append(web.Encode(v), '\n'))
	return cmp.Or(err, control.Flush())
}

// endLines says why such an answer ends.
func endLines(w http.ResponseWriter, why error) {
	_ = sendLine(w, map[string]string{"error": web.Message(why)}) // the page may have gone
}

func showActivity(w http.ResponseWriter, r *http.Request, f *fleet.Fleet) error {
	tether, err := f.Onlook(r.Context(), r.PathValue("name"))
	if err != nil {
		return err
	}
	defer tether.Close()
	session := tether.Last().Session
	if session == nil {
		return web.Errorf(http.StatusNotImplemented, "berth does not run in this machine, so nothing there records its commands")
	}
	defer context.AfterFunc(r.Context(), func() { _ = session.Close() })()
	stream, err := session.Open(r.Context(), mux.Request{Service: mux.Activity})
	if err != nil {
		return err
	}
	for err == nil {
		var e activity.Event
		if err = mux.ReadMessageUpTo(activity.MaxEvent, stream, &e); err == nil {
			err = sendLine(w, e)
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, berth.ErrLost) {
		err = errors.New("the machine has stopped, or the connection to it was lost")
	}
	endLines(w, cmp.Or(context.Cause(r.Context()), err))
	return nil
}

// frameEvery is the least time between two pictures. A screen that is slow to read gets twice that time to itself.
const frameEvery = 150 * time.Millisecond

func showScreen(w http.ResponseWriter, r *http.Request, m *berth.Machine) error {
	screen := desktop.New(m)
	defer screen.Close()
	for last := []byte(nil); ; {
		began := time.Now()
		capture, err := screen.Screenshot(r.Context(), desktop.ScreenshotOptions{MaxDimension: 2560})
		if err == nil && !bytes.Equal(capture.PNG, last) {
			last, err = capture.PNG, sendLine(w, map[string][]byte{"png": capture.PNG})
		}
		if err != nil {
			endLines(w, err)
			return nil
		}
		select {
		case <-time.After(max(frameEvery, 2*time.Since(began))):
		case <-r.Context().Done():
			endLines(w, context.Cause(r.Context()))
			return nil
		}
	}
}
