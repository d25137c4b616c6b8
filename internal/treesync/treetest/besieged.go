package treetest

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// Besieged returns a destination for a peer that is not trusted, with links in it that lead out.
// unharmed fails if anything outside it has changed, or it has got a "secret" or a set-user-ID bit.
func Besieged(t T) (to string, unharmed func()) {
	root := Make(t, "a/b/victim=safe", "a/b/to/out -> ..", "a/b/to/link -> ../victim")
	to = root + "/a/b/to"
	outside := func() (all []string) {
		Must(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
			switch {
			case info == nil:
				return err
			case info.Name() == "secret" || info.Mode()&fs.ModeSetuid != 0:
				all = append(all, path)
			case path == to || strings.HasPrefix(path, to+"/"):
			case info.IsDir(): // whose time changes if the destination is replaced
				all = append(all, fmt.Sprint(path, info.Mode()))
			default:
				all = append(all, fmt.Sprint(path, info.Mode(), info.Size(), info.ModTime()))
			}
			return nil
		}))
		return all
	}
	before := outside()
	return to, func() {
		if after := outside(); !slices.Equal(before, after) {
			Must(t, fmt.Errorf("%q has become %q", before, after))
		}
	}
}
