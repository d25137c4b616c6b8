package raster

import (
	"image"

	"golang.org/x/image/draw"
)

// Fit returns img with no side over longest, unless that is zero. With enlarge, its longer
// side is exactly that. It may change img's unused channel.
func Fit(img *image.RGBA, longest int, enlarge bool) *image.RGBA {
	size := img.Rect.Size()
	side := max(size.X, size.Y)
	if longest == 0 || side == longest || side < longest && !enlarge {
		return img
	}
	for i := 3; i < len(img.Pix); i += 4 {
		img.Pix[i] = 0xff // the library takes it for the opacity
	}
	scaled := func(n int) int { return max((n*longest+side/2)/side, 1) }
	fitted := image.NewRGBA(image.Rect(0, 0, scaled(size.X), scaled(size.Y)))
	draw.BiLinear.Scale(fitted, fitted.Rect, img, img.Rect, draw.Src, nil)
	return fitted
}
