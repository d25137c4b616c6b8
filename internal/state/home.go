package state

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
)

// Homes returns the user's home directory, followed by the account's own if
// $HOME points elsewhere.
func Homes() ([]string, error) {
	account := accountHome()
	switch home := filepath.Clean(cmp.Or(os.Getenv("HOME"), account)); {
	case !filepath.IsAbs(home):
		return nil, errors.New("cannot tell where your home directory is: set HOME to its absolute path")
	case account == "" || account == home:
		return []string{home}, nil
	default:
		return []string{home, account}, nil
	}
}

// accountHome reads /etc/passwd. Package os/user would load the C library.
func accountHome() string {
	passwd, _ := fspath.ReadFile("/etc/passwd", 64<<20)
	uid := strconv.Itoa(os.Geteuid())
	for line := range strings.Lines(string(passwd)) {
		if fields := strings.Split(line, ":"); len(fields) == 7 && fields[2] == uid && filepath.IsAbs(fields[5]) {
			return filepath.Clean(fields[5])
		}
	}
	return ""
}
