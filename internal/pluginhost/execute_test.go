package pluginhost

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/berth-sh/berth/internal/pluginwire"
	"github.com/berth-sh/berth/policy"
	"github.com/berth-sh/berth/provider"
)

// execute returns the request, and a wait that gives the code as an exitError.
func (w *puppet) execute(ctx context.Context, c provider.Command) (message, pluginwire.Start, func() error) {
	p := w.plugin()
	done := later(func() error {
		code, err := p.Execute(ctx, toyRef, c)
		if err == nil {
			err = &exitError{code}
		}
		return err
	})
	request := w.expect("execute")
	return request, params[pluginwire.Start](w, request), done
}

func TestACommandHasThreeStreamsAndACode(t *testing.T) {
	s := newStage(t)
	w := s.ready(allVerbs)
	var stdout, stderr strings.Builder
	request, start, done := w.execute(t.Context(), provider.Command{
		Argv: []string{"a b", "$c"}, Env: []string{"A=1"}, Dir: "/d", Stdin: strings.NewReader("in"), Stdout: &stdout, Stderr: &stderr,
	})
	same(s, "the request", fmt.Sprintf("%q %s %s %t", start.Argv, start.Env, start.Dir, start.Stdin), `["a b" "$c"] [A=1] /d true`)
	for _, want := range []string{"in false", " true"} {
		input := w.expect("executeInput")
		piece := params[pluginwire.Piece](w, input)
		same(s, "the input", fmt.Sprintf("%s %t", piece.Data, piece.EOF), want)
		w.answer(input, "{}")
	}
	w.notify("executeOutput", `"route":%d,"stream":"stdout","data":"b3V0"`, start.Route)
	w.notify("executeOutput", `"route":%d,"stream":"stderr","data":"ZXJy"`, start.Route)
	w.answer(request, `{"exit_code":7}`)
	s.fails(done(), nil, "code 7")
	same(s, "the output", stdout.String()+"|"+stderr.String(), "out|err")
}

func TestInputThatFailsIsNotTakenForItsEnd(t *testing.T) {
	s := newStage(t)
	w := s.ready(allVerbs)
	_, _, done := w.execute(t.Context(), provider.Command{Stdin: iotest.ErrReader(io.ErrNoProgress)})
	s.fails(done(), io.ErrNoProgress)
}

func TestACommandWithNoCodeHasNotSucceeded(t *testing.T) {
	s := newStage(t)
	w := s.ready(allVerbs)
	request, _, done := w.execute(t.Context(), provider.Command{})
	w.answer(request, "{}")
	s.fails(done(), nil, "outcome is unknown")
	_, _, done = w.execute(t.Context(), provider.Command{})
	w.say("!exit 1")
	s.fails(done(), provider.WorkerDown)
}

func TestASlowListenerStillHearsWhyTheWorkerEnded(t *testing.T) {
	for range 8 { // a wrong cause would come by chance
		s := newStage(t)
		w, p, ref := s.ready(allVerbs), s.plugin(), toyRef
		worker, err := p.workers.worker(t.Context())
		s.ok(err)
		ref.Notify = func(string) {
			w.say("!exit 1")
			<-worker.done
			time.Sleep(10 * time.Millisecond)
		}
		done := later(func() error { _, err := p.Execute(t.Context(), ref, provider.Command{}); return err })
		w.notify("notice", `"id":%d,"text":"slow"`, w.expect("execute").ID)
		s.fails(done(), provider.WorkerDown, "exit status 1")
	}
}

func TestACommandIsCancelled(t *testing.T) {
	s := newStage(t)
	w := s.ready(allVerbs)
	cancelled := func(request message) {
		same(s, "what is cancelled", params[pluginwire.Aside](w, w.expect("cancel")).ID, request.ID)
		w.answer(request, `{"exit_code":137}`)
	}
	ctx, cancel := context.WithCancel(t.Context())
	request, _, done := w.execute(ctx, provider.Command{})
	cancel()
	cancelled(request)
	s.fails(done(), context.Canceled)

	reader, broken := io.Pipe()
	s.ok(reader.Close())
	request, start, done := w.execute(t.Context(), provider.Command{Stdout: broken})
	w.notify("executeOutput", `"route":%d,"data":"b3V0"`, start.Route)
	cancelled(request)
	s.fails(done(), io.ErrClosedPipe)

	request, _, done = w.execute(t.Context(), provider.Command{Stdin: strings.NewReader("in")})
	w.refuse(w.expect("executeInput"), -32601, "", "")
	cancelled(request)
	s.fails(done(), pluginwire.ErrNotImplemented, "executeInput")
	w.serves()
}

func TestAPluginThatCanOnlyExecuteRefusesTheRest(t *testing.T) {
	s := newStage(t)
	w, p := s.ready("acquire destroy stop execute executeInput"), s.plugin() // though it declares a channel
	unconfined := provider.Settings{Unconfined: true}
	for want, spec := range map[string]provider.Spec{
		"--unconfined accepts":   {},
		"cannot have a desktop":  {Ref: provider.Ref{Settings: provider.Settings{Desktop: true}}},
		"cannot have a checkout": {Ref: provider.Ref{Settings: provider.Settings{OwnDir: true, Unconfined: true}}},
		"enforce --net none":     {Ref: provider.Ref{Settings: unconfined}, Policy: policy.Settings{Network: new(policy.NoNetwork)}},
		"enforce --allow-host":   {Ref: provider.Ref{Settings: unconfined}, Policy: policy.Settings{AllowHosts: []string{"example.com"}}},
	} {
		_, err := p.Create(t.Context(), spec)
		s.fails(err, errors.ErrUnsupported, "can only run commands", want)
		refusal, _ := errors.AsType[*provider.Error](err)
		same(s, "nothing was made", refusal.NothingMade, true)
	}
	w.serves()

	t.Setenv("PASSED", "its value")
	var made provider.Created
	done := later(func() (err error) {
		made, err = p.Create(t.Context(), provider.Spec{Ref: provider.Ref{Settings: unconfined}, Config: []byte("{}"), Policy: policy.Settings{Env: []string{"PASSED"}}})
		return err
	})
	acquire := w.expect("acquire")
	order := params[pluginwire.Order](w, acquire)
	same(s, "the order", fmt.Sprint(order.Policy.Env, len(order.GuestConfig), order.Serve, order.Policy.Network), "[PASSED=its value] 0 []host")
	w.answer(acquire, `{"handle":"vm"}`)
	s.ok(done())
	same(s, "the machine", made, provider.Created{Handle: "vm", Plain: true})
}
