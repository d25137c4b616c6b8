package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"strings"
	"time"

	"github.com/berth-sh/berth/internal/engineapi"
)

// maxFile bounds a file that is read from a container.
const maxFile = 16 << 20

// entry is a file or directory to put in a container.
type entry struct {
	tar.Header
	content io.Reader
}

func newFile(name string, mode int64, uid int, content []byte) entry {
	return entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Uid: uid, Size: int64(len(content))}, bytes.NewReader(content)}
}

func newDir(name string, mode int64, uid, gid int) entry {
	return entry{tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: mode, Uid: uid, Gid: gid}, bytes.NewReader(nil)}
}

func writeArchive(out io.Writer, entries []entry) error {
	w := tar.NewWriter(out)
	for _, e := range entries {
		e.Name, e.ModTime = strings.TrimPrefix(e.Name, "/"), time.Now().Truncate(time.Second)
		if err := w.WriteHeader(&e.Header); err != nil {
			return err
		}
		if _, err := io.Copy(w, e.content); err != nil {
			return err
		}
	}
	return w.Close()
}

// put copies entries into a directory of a container.
func (e *engine) put(ctx context.Context, id, dir string, entries ...entry) error {
	r, w := io.Pipe()
	defer r.Close() //nolint:errcheck // it never fails
	go func() { _ = w.CloseWithError(writeArchive(w, entries)) }()
	return e.failed("copying files into the container", e.Unpack(ctx, id, dir, r))
}

// get returns a file of a container. One that is missing is empty. ok is false for
// anything but a regular file.
func (e *engine) get(ctx context.Context, id, path string) (content []byte, ok bool, err error) {
	archive, err := e.Pack(ctx, id, path)
	if engineapi.IsNotFound(err) {
		return nil, true, nil
	} else if err != nil {
		return nil, false, e.failed("reading the container's "+path, err)
	}
	defer archive.Close() //nolint:errcheck // only read
	r := tar.NewReader(archive)
	header, err := r.Next()
	if err == nil && (header.Typeflag != tar.TypeReg || header.Size > maxFile) {
		return nil, false, nil
	} else if err == nil {
		content, err = io.ReadAll(r)
	}
	return content, true, e.failed("reading the container's "+path, err)
}
