// Command share writes berth's manual page and its completions, as they lie in share/.
// It is apart from berth, which would start later for it, and from release, which would
// then have to compile berth twice.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/berth-sh/berth/internal/cli"
)

func main() {
	err := errors.New("want a directory, a version and a date")
	if len(os.Args) == 4 {
		err = write(os.Args[1], os.Args[2], os.Args[3])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "share:", err)
		os.Exit(1)
	}
}

func write(dir, version, date string) error {
	root := cli.Commands()
	var bash, zsh, fish bytes.Buffer
	if err := errors.Join(root.GenBashCompletionV2(&bash, true), root.GenZshCompletion(&zsh), root.GenFishCompletion(&fish, true)); err != nil {
		return err
	}
	for name, content := range map[string][]byte{
		"bash-completion/completions/berth":    bash.Bytes(),
		"zsh/site-functions/_berth":            zsh.Bytes(),
		"fish/vendor_completions.d/berth.fish": fish.Bytes(),
		"man/man1/berth.1":                     manual(root, version, date),
	} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)); err != nil {
			return err
		}
	}
	return nil
}
