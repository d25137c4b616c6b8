package fspath

import (
	"io/fs"
	"os"
)

// RemoveTree is like os.RemoveAll, but also removes directories whose owner
// has taken away their permissions.
func RemoveTree(dir string) error {
	err := os.RemoveAll(dir)
	if info, _ := os.Lstat(dir); err == nil || info == nil || !info.IsDir() {
		return err // what follows would go through a link
	}
	_ = os.Chmod(dir, 0o700)
	if root, err := os.OpenRoot(dir); err == nil {
		_ = fs.WalkDir(root.FS(), ".", func(name string, d fs.DirEntry, err error) error {
			if err == nil && d.IsDir() {
				_ = root.Chmod(name, 0o700)
			}
			return nil
		})
		_ = root.Close()
	}
	return os.RemoveAll(dir)
}
