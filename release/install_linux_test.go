package main

import (
	"debug/elf"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/testhost"
	"github.com/berth-sh/berth/internal/version"
)

// Guests for other processors are left out, since they would have all of berth compiled again.
func TestInstalledOutsideTheCheckout(t *testing.T) {
	checkout, err := filepath.Abs("..")
	ok(t, err)
	maker := newUser(t)
	origin, dist := maker.home+"/project", maker.home+"/project/dist"
	commit := strings.TrimSpace(maker.sh(`tar -C "$1" -c --exclude=./.git --exclude=./dist --exclude=./berth . | tar -x --no-same-owner
		git init -q; git -c core.compression=0 add -A; git commit -qm all; git tag v1.2.3-rc.1; git tag v1.2.3; git rev-parse HEAD`, checkout))
	want := version.Build{Version: "v1.2.3", Commit: commit, Go: runtime.Version(), Platform: "linux/" + runtime.GOARCH}
	maker.sh(`CGO_ENABLED=0 go run ./release -targets "$1" -guests=`, want.Platform)

	var unpacked string
	t.Run("from an archive", func(t *testing.T) {
		u, archive := newUser(t), "berth-v1.2.3-linux-"+runtime.GOARCH+".tar.gz"
		u.sees(u.sh(`cd "$1"; sha256sum --strict -c SHA256SUMS`, dist), archive+": OK")
		u.sh(`mkdir -p ~/.local ~/dotfiles; ln -s ../dotfiles ~/.local/bin; tar -xzf "$1" -C ~/.local; test -L ~/.local/bin`, dist+"/"+archive)
		u.works(u.home+"/dotfiles", want)
		unpacked = u.sh(`cd ~/dotfiles; sha256sum *`)
		u.sees(u.sh(`cd ~/.local/share/doc/berth; ls LICENSE README.md docs/policy.md; grep ==== NOTICES`), "Go: LICENSE", "spf13/cobra", "k8s.io/client-go")
		u.completes()
		u.with("groff", func(u *user) {
			page := u.sh(`groff -man -ww -Tutf8 -P-cbou ~/.local/share/man/man1/berth.1 2>warnings; cat warnings >&2; test ! -s warnings`)
			u.sees(page, "berth v1.2.3", "berth workspace add BRANCH", "--allow-host HOST[:PORT]", "berth run --deny '**/.env'", "-n, --last N", "(default 100)")
		})
	})

	t.Run("from a git URL", func(t *testing.T) {
		u := newUser(t)
		u.sh(`git clone -q "file://$1" ~/clone; ~/clone/install.sh -guests=; rm -rf ~/clone`, origin)
		u.works(u.home+"/go/bin", want)
		if installed := u.sh(`cd ~/go/bin; sha256sum *`); unpacked != "" && installed != unpacked {
			t.Errorf("one commit has given different programs:\n%s\n%s", unpacked, installed)
		}
	})

	t.Run("as another module's dependency", func(t *testing.T) {
		u := newUser(t)
		// Unlike a replace line, a workspace uses the packages that are already compiled.
		u.sh(`cp -r "$1/release/testdata/app" ~/app; cd ~/app; go mod init example.com/app; go work init . "$1"
			CGO_ENABLED=0 go build -ldflags=-s -o ~/links/app`, origin)
		u.confines("app")
	})

	t.Run("with no tag, and edits", func(t *testing.T) {
		maker.sh(`git tag -d v1.2.3 v1.2.3-rc.1; echo >>README.md`)
		t.Chdir(origin + "/docs")
		s, err := readSource("")
		if ok(t, err); !s.Modified || s.Commit != commit || !strings.HasPrefix(s.Version, "v0.0.0-2") || !strings.HasSuffix(s.Version, "-"+commit[:12]) {
			t.Errorf("got %#v", s.Build)
		}
	})
}

// works checks the programs in bin, which only a link to berth leads to. It leaves the machine dev.
func (u *user) works(bin string, want version.Build) {
	for _, name := range []string{berth, plugin} {
		f, err := elf.Open(bin + "/" + name)
		ok(u.T, err)
		if slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) || f.Section(".symtab") != nil {
			u.Errorf("%s is not static and stripped", name)
		}
		ok(u.T, f.Close())
	}
	ok(u.T, os.Symlink(bin+"/berth", u.home+"/links/berth"))
	var got version.Build
	if ok(u.T, json.Unmarshal([]byte(u.sh(`berth version --json`)), &got)); got != want {
		u.Errorf("got %#v, want %#v", got, want)
	}
	u.sees(u.sh(`berth --version`), "berth v1.2.3 (commit "+want.Commit[:12]+", go1.")

	u.confines("berth run -- sh -c")
	u.sh(`berth up dev`)
	u.Cleanup(func() { u.sh(`berth rm dev`) })
	u.confines("berth exec dev -- sh -c")
	u.sees(u.sh(`berth exec dev -- sh -c 'echo kept >/tmp/note'; berth stop dev; berth exec dev -- cat /tmp/note`), "kept")

	// With no cluster to try, the exit code is 1.
	u.sees(u.sh(`KUBECONFIG=/dev/null berth doctor --provider kubernetes --json || test $? = 1`), `"program": "`+bin+"/"+plugin+`"`)

	u.with("ssh", func(u *user) {
		host := testhost.OwnSSH(u.T, testhost.SSHDOptions{})
		up := `berth up far --ssh-config ` + host.Config + ` --host ` + host.Host + ` --dir "$PWD"`
		u.sees(u.sh(up+`; berth exec far -- echo afar; berth rm far`), "afar")
		other := map[string][2]string{"amd64": {"aarch64", "arm64"}, "arm64": {"x86_64", "amd64"}}[runtime.GOARCH]
		foreign := testhost.OwnSSH(u.T, testhost.SSHDOptions{})
		ok(u.T, os.WriteFile(foreign.Bin+"/uname", []byte("#!/bin/sh\n/bin/uname \"$@\" | sed \"s/$(/bin/uname -m)/"+other[0]+"/\"\n"), 0o755))
		u.sees(u.sh(`! berth up far --ssh-config "$1" --host "$2" --dir "$PWD"`, foreign.Config, foreign.Host), "there is no berth-linux-"+other[1]+" in "+bin+";")
	})
}

// completes has each shell find the archive's script where it looks by itself, or is usually told to.
func (u *user) completes() {
	u.with("bash", func(u *user) {
		if _, err := os.Stat("/usr/share/bash-completion/bash_completion"); err != nil {
			testhost.Missing(u.T, "bash-completion")
		}
		u.sees(u.sh(`bash -c "$1"`, `. /usr/share/bash-completion/bash_completion; __load_completion berth
			COMP_LINE='berth exec d' COMP_POINT=12 COMP_WORDS=(berth exec d) COMP_CWORD=2
			$(complete -p berth | sed 's/.*-F \([^ ]*\).*/\1/') 2>/dev/null; echo "<${COMPREPLY[*]}>"`), "<dev>")
	})
	u.with("zsh", func(u *user) {
		// Only the line editor can take the words, so a function stands where they are handed to it.
		u.sees(u.sh(`zsh -fc "$1"`, `fpath=(~/.local/share/zsh/site-functions $fpath); autoload compinit; compinit -uD
			_describe() { print -r -- "<$completions>" }; words=(berth exec d) CURRENT=3; $_comps[berth]`), "<dev>")
	})
	u.with("fish", func(u *user) {
		u.sees(u.sh(`fish -c "$1"`, `for line in 'exec d' 'undo --on ' 'run --net h' 'up x --provider k' 'stop dev '
			echo "<$(complete -C "berth $line")>"; end`), "<dev>\n<dev>\n<host>\n<kubernetes>\n<>\n")
	})
}
