package main

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const sumsFile = "SHA256SUMS"

// file is one that goes by name in the result, and is at from meanwhile.
type file struct {
	name, from string
	executable bool
}

func (f file) mode() fs.FileMode {
	if f.executable {
		return 0o755
	}
	return 0o644
}

func (f file) copyTo(w io.Writer) error {
	in, err := os.Open(f.from)
	if err != nil {
		return err
	}
	defer in.Close()
	_, err = io.Copy(w, in)
	return err
}

// writeArchive lists no directories. For those, tar would change the modes of the ones that
// the user has, and replace a ~/.local/bin that is a link.
func writeArchive(to string, files []file, when time.Time) error {
	out, err := os.Create(to)
	if err != nil {
		return err
	}
	defer out.Close()
	buffered := bufio.NewWriter(out)
	zipped := gzip.NewWriter(buffered)
	archive := tar.NewWriter(zipped)
	for _, f := range slices.SortedFunc(slices.Values(files), func(a, b file) int { return strings.Compare(a.name, b.name) }) {
		info, err := os.Stat(f.from)
		if err != nil {
			return err
		}
		if err := archive.WriteHeader(&tar.Header{Name: f.name, Size: info.Size(), Mode: int64(f.mode()), ModTime: when}); err != nil {
			return err
		}
		if err := f.copyTo(archive); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), zipped.Close(), buffered.Flush(), out.Close())
}

func writeSums(to string, files []file) error {
	var text []byte
	for _, f := range files {
		sum := sha256.New()
		if err := f.copyTo(sum); err != nil {
			return err
		}
		text = fmt.Appendf(text, "%x  %s\n", sum.Sum(nil), f.name)
	}
	return os.WriteFile(to, text, 0o644)
}

// deliver copies files into dir, and prints their paths. Each replaces the old one in one step,
// since that may be running.
func deliver(files []file, dir string) error {
	for _, f := range files {
		draft, err := os.CreateTemp(dir, ".berth-*")
		if err != nil {
			return err
		}
		to := filepath.Join(dir, path.Base(f.name))
		if err = errors.Join(f.copyTo(draft), draft.Chmod(f.mode()), draft.Close()); err == nil {
			err = os.Rename(draft.Name(), to)
		}
		if err != nil {
			return errors.Join(err, os.Remove(draft.Name()))
		}
		fmt.Println(to)
	}
	return nil
}
