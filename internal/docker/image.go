package docker

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/moby/moby/api/types/image"

	"github.com/berth-sh/berth/provider"
)

const (
	// baseVariable names the Debian image that berth's own are built on.
	baseVariable = "BERTH_BASE_IMAGE"
	defaultBase  = "debian:trixie-slim"
	// labelDefault marks those. Machines share them, so they have the labels of none.
	labelDefault = "sh.berth.default-image"
)

// recipe is for one of berth's own images.
type recipe struct{ kind, dockerfile string }

// findImage returns the named image, which is never pulled, or else berth's own.
func (e *engine) findImage(ctx context.Context, name string, own recipe, ref provider.Ref) (image.InspectResponse, error) {
	if name != "" {
		return e.inspectImage(ctx, name)
	}
	base := cmp.Or(os.Getenv(baseVariable), defaultBase)
	name = fmt.Sprintf("berth-%s:%.6x", own.kind, sha256.Sum256([]byte(base+"\n"+own.dockerfile)))
	found, err := e.inspectImage(ctx, name)
	if !errors.Is(err, provider.ImageMissing) {
		return found, err
	}
	ref.Notify("building the " + own.kind + " image from " + base + ", which takes a few minutes once")
	if err := e.build(ctx, name, base, own, ref.Progress); err != nil {
		return found, err
	}
	return e.inspectImage(ctx, name)
}

func (e *engine) inspectImage(ctx context.Context, name string) (image.InspectResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	result, err := e.InspectImage(ctx, name)
	switch {
	case isAbsent(err, "image"):
		err = provider.Errorf(provider.ImageMissing, "the engine has no image %s, and berth pulls none; run `docker pull %[1]s`, or build it", name)
	case err != nil:
		err = e.failed("inspecting the image "+name, err)
	case result.Os != "linux":
		err = invalid("the image %s is for %q; name one for Linux", name, result.Os)
	}
	return result, err
}

func (e *engine) build(ctx context.Context, tag, base string, own recipe, progress func(string)) error {
	ctx, cancel := context.WithTimeout(ctx, imageTimeout)
	defer cancel()
	var files bytes.Buffer
	if err := writeArchive(&files, []entry{newFile("Dockerfile", 0o644, 0, []byte(own.dockerfile))}); err != nil {
		return err
	}
	account, err := e.Build(ctx, tag, &files, map[string]string{"BASE": base}, map[string]string{labelDefault: "true"})
	if err != nil {
		return e.failed("building the "+own.kind+" image", err)
	}
	defer account.Close() //nolint:errcheck // only read
	if err := follow(account, progress); err != nil {
		return fmt.Errorf("the %s image cannot be built from %s (%w); name an image with --image, or another Debian base in %s", own.kind, base, err, baseVariable)
	}
	return nil
}

// follow reads an engine's account of slow work, which is also how it reports a failure.
func follow(account io.Reader, progress func(string)) error {
	var last tail
	for decoder := json.NewDecoder(account); ; {
		var message struct {
			Stream      string
			ErrorDetail struct{ Message string }
		}
		switch err := decoder.Decode(&message); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case message.ErrorDetail.Message != "":
			// The cause is in the output. The message only repeats the command.
			text := message.ErrorDetail.Message
			fmt.Fprint(&last, "\n", text[max(0, len(text)-160):])
			return errors.New(last.String())
		}
		text := strings.NewReplacer("\x1b[91m", "", "\x1b[0m", "").Replace(message.Stream) // Docker colours stderr
		fmt.Fprint(&last, text)
		if line := oneLine(text); line != "" {
			progress(line)
		}
	}
}
