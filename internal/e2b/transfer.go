package e2b

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"path"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/berth-sh/berth/internal/web"
	"github.com/berth-sh/berth/internal/wire"
)

func (l *link) download(w http.ResponseWriter, r *http.Request) error {
	name, err := l.resolve(r.URL.Query().Get("path"))
	if err != nil {
		return err
	}
	file, err := l.Open(r.Context(), name)
	if err != nil {
		return l.blameKind(r.Context(), name, err)
	}
	defer file.Close() //nolint:errcheck // it was only read
	var content io.ReadSeeker = file
	switch info, err := file.Stat(); {
	case err != nil:
		return err
	case info.IsDir():
		return refuse("%s is a directory", name)
	case info.Size() <= 64<<10: // as the kernel's own files say, whatever they hold
		data, err := io.ReadAll(io.LimitReader(file, 4<<20))
		if err != nil {
			return err
		}
		content = bytes.NewReader(data)
	}
	// An agent's page must never run with the console's origin.
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(name)}))
	http.ServeContent(w, r, "", time.Time{}, content)
	return nil
}

type written struct {
	Name string `json:"name"`
	Type string `json:"type"`
	Path string `json:"path"`
}

func (l *link) upload(w http.ResponseWriter, r *http.Request, limit int64) error {
	if err := unpack(w, r, limit); err != nil {
		return err
	}
	var all []written
	save := func(name string, content io.Reader) (err error) {
		if name == "" {
			return refuse("the upload names no path")
		}
		if name, err = l.resolve(name); err == nil {
			all, err = append(all, written{path.Base(name), "file", name}), l.save(r.Context(), name, clientReader{content})
		}
		if err != nil {
			// A client that is still sending would get a reset in place of the cause.
			_, _ = io.Copy(io.Discard, r.Body)
		}
		return err
	}
	var err error
	if strings.HasPrefix(mediaType(r), "multipart/") {
		err = eachPart(r, save)
	} else {
		err = save(r.URL.Query().Get("path"), r.Body)
	}
	if err == nil && all == nil {
		err = refuse(`the upload has no part named "file"`)
	}
	if err == nil {
		web.Reply(w, http.StatusOK, all)
	}
	return err
}

func unpack(w http.ResponseWriter, r *http.Request, limit int64) error {
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); {
	case web.Limit(w, r, limit) != nil:
		return &http.MaxBytesError{Limit: limit}
	case encoding == "gzip":
		unpacked, err := gzip.NewReader(r.Body)
		if err != nil {
			return refuse("the body is not gzip: %w", err)
		}
		r.Body = http.MaxBytesReader(w, unpacked, limit)
	case encoding != "" && encoding != "identity":
		return refuse("berth cannot unpack %.32q", encoding)
	}
	return nil
}

func eachPart(r *http.Request, save func(name string, content io.Reader) error) error {
	parts, err := r.MultipartReader()
	for count := 0; err == nil; {
		part, err := parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a body that is cut short wraps it
			return nil
		} else if err != nil {
			return refuse("reading the upload: %w", err)
		}
		field, file, err := namesOf(part.Header.Get("Content-Disposition"))
		if err != nil {
			return err
		} else if field != "file" {
			continue
		}
		named := r.URL.Query().Get("path")
		if count++; count > 1 && named != "" {
			return refuse("an upload with a path can have only one file")
		}
		if err := save(cmp.Or(named, file), part); err != nil {
			return err
		}
	}
	return refuse("reading the upload: %w", err)
}

// formPart is the header as forms write it. JavaScript's leave a backslash as it is, so it may not be valid MIME.
var formPart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^form-data; name="([^"]*)"; filename="((?:[^"]|\\")*)"$`)
})

// namesOf keeps the file's directories, which [multipart.Part.FileName] drops.
func namesOf(disposition string) (field, file string, _ error) {
	if match := formPart().FindStringSubmatch(disposition); match != nil {
		return match[1], strings.NewReplacer("%22", `"`, "%0A", "\n", "%0D", "\r", `\\`, `\`, `\"`, `"`).Replace(match[2]), nil
	}
	_, params, err := mime.ParseMediaType(disposition)
	if err != nil {
		return "", "", refuse("a part of the upload has the Content-Disposition %.200q: %w", disposition, err)
	}
	return params["name"], params["filename"], nil
}

// clientReader blames the client for a body that cannot be read.
type clientReader struct{ io.Reader }

func (c clientReader) Read(data []byte) (int, error) {
	n, err := c.Reader.Read(data)
	if err != nil && err != io.EOF { //nolint:errorlint // only this one is the end
		err = refuse("reading the upload: %w", err)
	}
	return n, err
}

// save leaves an old file as it is unless all the new content arrives.
func (l *link) save(ctx context.Context, name string, content io.Reader) error {
	// What fits in one call is written in place, which the end of this server cannot interrupt.
	head, err := io.ReadAll(io.LimitReader(content, wire.MaxBlock))
	if err != nil {
		return err
	}
	write := func() error { return l.WriteFile(ctx, name, head) }
	if len(head) == wire.MaxBlock {
		write = func() error { return l.WriteFileAtomicFrom(ctx, name, io.MultiReader(bytes.NewReader(head), content)) }
	} else if err := write(); !errors.Is(err, fs.ErrNotExist) {
		return l.blameKind(ctx, name, err)
	}
	if err := l.MkdirAll(ctx, path.Dir(name)); err != nil {
		return err
	}
	return l.blameKind(ctx, name, write())
}

// blameKind makes an error the client's if it has named something that is no file.
func (l *link) blameKind(ctx context.Context, name string, err error) error {
	if err == nil || web.StatusOf(err) != http.StatusInternalServerError {
		return err
	}
	info, statErr := l.Stat(ctx, name)
	if statErr != nil {
		info, statErr = l.Lstat(ctx, name)
	}
	if statErr == nil && !info.Mode().IsRegular() {
		return refuse("%s is not a regular file", name)
	}
	return err
}
