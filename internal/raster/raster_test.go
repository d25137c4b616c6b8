package raster

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"testing"

	"pgregory.net/rapid"

	_ "github.com/berth-sh/berth/internal/testhost/seeded"
)

func TestPNGHasThePixelsOfTheScreen(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		screen := image.NewRGBA(image.Rect(0, 0, rapid.IntRange(1, 20).Draw(t, "width"), rapid.IntRange(1, 20).Draw(t, "height")))
		screen.Pix = rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 0x80, 0xff}), len(screen.Pix), len(screen.Pix)).Draw(t, "pixels")
		got, err := png.Decode(bytes.NewReader(PNG(screen)))
		if err != nil || got.Bounds() != screen.Rect {
			t.Fatal(err)
		}
		for y := range screen.Rect.Dy() {
			for x := range screen.Rect.Dx() {
				if p := screen.RGBAAt(x, y); got.At(x, y) != (color.RGBA{p.B, p.G, p.R, 0xff}) {
					t.Fatalf("%d,%d is %v, from %v", x, y, got.At(x, y), p)
				}
			}
		}
	})
}

func TestFitKeepsShapeAndColour(t *testing.T) {
	for _, c := range []struct {
		from    image.Point
		longest int
		enlarge bool
		want    image.Point
	}{
		{image.Pt(1280, 800), 0, false, image.Pt(1280, 800)},
		{image.Pt(1280, 800), 1568, false, image.Pt(1280, 800)},
		{image.Pt(800, 1280), 256, false, image.Pt(160, 256)},
		{image.Pt(4000, 1), 256, false, image.Pt(256, 1)},
		{image.Pt(10, 5), 300, true, image.Pt(300, 150)},
	} {
		screen := image.NewRGBA(image.Rectangle{Max: c.from})
		screen.Pix = bytes.Repeat([]byte{10, 120, 250, 0}, c.from.X*c.from.Y)
		got := Fit(screen, c.longest, c.enlarge)
		if p := got.RGBAAt(c.want.X-1, c.want.Y-1); got.Rect.Size() != c.want || p.R != 10 || p.G != 120 || p.B != 250 {
			t.Errorf("%+v gave %v, with %v", c, got.Rect, p)
		}
	}
}
