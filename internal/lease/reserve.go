package lease

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/berth-sh/berth/internal/fspath"
)

// The reserve is room on the disk for recording a removal. Removing a machine is how a user
// empties a disk that it has filled, and the database and a claim need both bytes and inodes.
const (
	reserveFiles = 4
	reserveSize  = 64 << 10
)

func (m *Manager) reserveFile(i int) string { return filepath.Join(m.Dir, "reserve-"+strconv.Itoa(i)) }

// keepReserve makes what is missing of it.
func (m *Manager) keepReserve() error {
	for i := range reserveFiles {
		if path := m.reserveFile(i); !fspath.Exists(path) {
			if err := os.WriteFile(path, make([]byte, reserveSize), 0o600); err != nil {
				_ = os.Remove(path)
				return err
			}
		}
	}
	return nil
}

// withReserve runs work again with the reserve's room, if the disk was full.
func (m *Manager) withReserve(work func() error) error {
	if err := work(); !errors.Is(err, syscall.ENOSPC) {
		return err
	}
	for i := range reserveFiles {
		if os.Remove(m.reserveFile(i)) == nil {
			m.spentReserve.Store(true)
		}
	}
	return work()
}
