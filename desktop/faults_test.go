package desktop

import (
	"context"
	"errors"
	"image"
	"io"
	"net"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/berth-sh/berth/internal/deskwire"
	"github.com/berth-sh/berth/internal/execclient"
	"github.com/berth-sh/berth/internal/mux"
	_ "github.com/berth-sh/berth/internal/testhost/seeded"
)

// scripted is a machine that answers as it is told. Package e2e has the real ones.
func scripted(serve func(request, net.Conn)) *Desktop {
	return New(deskwire.SiteOf(func(context.Context) (io.ReadWriteCloser, string, error) {
		near, far := net.Pipe()
		go func() {
			defer far.Close() //nolint:errcheck // a pipe
			for err := mux.WriteMessage(far, deskwire.Hello{Boot: "first"}); err == nil; {
				var r request
				if err = mux.ReadMessage(far, &r); err == nil {
					serve(r, far)
				}
			}
		}()
		return near, "route", nil
	}))
}

func wantError(t *testing.T, err error, all ...error) {
	t.Helper()
	for _, want := range all {
		if !errors.Is(err, want) {
			t.Fatalf("want %v, got %v", want, err)
		}
	}
}

func TestActionThatGetsNoAnswerIsNotRepeatedAndBlindsTheNext(t *testing.T) {
	defer func(old time.Duration) { answerLimit = old }(answerLimit)
	answerLimit = 500 * time.Millisecond
	for want, fault := range map[error]func(net.Conn){
		execclient.ErrLost: func(conn net.Conn) { _ = conn.Close() },
		Timeout:            func(net.Conn) {},
	} {
		keys := make(chan string, 10)
		d := scripted(func(r request, conn net.Conn) {
			if r.Op == deskwire.Key {
				keys <- r.Text
			}
			if r.Text == "a" {
				fault(conn)
				return
			}
			_ = reply{}.Write(conn)
		})
		wantError(t, d.Key(t.Context(), "a", 1), want, execclient.ErrOutcomeUnknown)
		wantError(t, d.Key(t.Context(), "b", 1), Restarted)
		_, err := d.Tree(t.Context(), Query{})
		wantError(t, errors.Join(err, d.Key(t.Context(), "c", 1)), nil)
		if d.Close(); len(keys) != 2 || <-keys+<-keys != "ac" {
			t.Fatal("the machine got other keys than a and c")
		}
	}
}

func TestMachineCannotSendAPictureOfAnySize(t *testing.T) {
	for name, answer := range map[string]reply{
		"no pixels":  {Region: image.Rect(0, 0, 9, 9)},
		"no region":  {Point: image.Pt(9, 9)},
		"a terabyte": {Region: image.Rect(0, 0, 9, 9), Point: image.Pt(9, 9), Size: 1 << 40},
	} {
		d := scripted(func(_ request, conn net.Conn) { _ = mux.WriteMessage(conn, answer) })
		if _, err := d.Screenshot(t.Context(), ScreenshotOptions{}); err == nil || d.Move(t.Context(), Pixel{}) == nil {
			t.Errorf("a picture of %s was taken", name)
		}
		d.Close()
	}
}

func TestAbsenceIsNotConcludedFromAProgramThatDoesNotAnswer(t *testing.T) {
	reads := 0
	d := scripted(func(_ request, conn net.Conn) {
		reads++
		_ = reply{Partial: reads < 3}.Write(conn)
	})
	defer d.Close()
	if _, err := d.WaitFor(t.Context(), Query{Text: "Saving"}, false); err != nil || reads != 3 {
		t.Fatal(reads, err)
	}
}

func TestPixelOfAnyCaptureIsTheScreenPixelThatItShows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		side := rapid.IntRange(1, maxSide)
		c := &Capture{Size: image.Pt(side.Draw(t, "width"), side.Draw(t, "height"))}
		c.Region = image.Rect(0, 0, side.Draw(t, "dx"), side.Draw(t, "dy")).Add(image.Pt(side.Draw(t, "left"), side.Draw(t, "top")))
		p := Pixel{X: rapid.IntRange(0, c.Size.X-1).Draw(t, "x"), Y: rapid.IntRange(0, c.Size.Y-1).Draw(t, "y")}
		spot, err := p.spot(&observations{capture: c})
		if err != nil {
			t.Fatal(err)
		}
		// The two overlap, each being a span of its own axis.
		overlap := func(pixel, pixels, screen, screens int) bool {
			return screen*pixels < (pixel+1)*screens && pixel*screens < (screen+1)*pixels
		}
		at := spot.Point.Sub(c.Region.Min)
		if !spot.Point.In(c.Region) || !overlap(p.X, c.Size.X, at.X, c.Region.Dx()) || !overlap(p.Y, c.Size.Y, at.Y, c.Region.Dy()) {
			t.Fatalf("%v of %+v is not %v", p, c, spot.Point)
		}
	})
}

func TestIndexIsNeverGivenToAnotherElement(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o, meant := newObservations(), map[int]string{}
		for _, paths := range rapid.SliceOfN(rapid.SliceOf(rapid.StringMatching("[a-z]")), 1, 3*keptTrees).Draw(t, "trees") {
			var nodes []deskwire.Node
			for _, path := range paths {
				nodes = append(nodes, deskwire.Node{Ref: deskwire.Ref{Address: deskwire.Address{Path: path}}})
			}
			_, indexes := o.addTree(Query{}, nodes)
			for i, index := range indexes {
				meant[index] = paths[i] + meant[index]
			}
		}
		for index, paths := range meant {
			spot, err := Element{Index: index}.spot(&o)
			for i := range paths {
				if paths[i] != paths[0] || err == nil && spot.Element.Path != paths[:1] {
					t.Fatalf("the index %d has meant %q", index, paths)
				}
			}
		}
	})
}
