package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
)

type digest = [sha256.Size]byte

// ledger records the files whose writing berth has acknowledged.
type ledger struct {
	mu sync.Mutex
	// files has what each may hold: the last acknowledged content, and any that was sent since.
	files  map[string][]digest
	writes int
}

// write records an attempt to replace a file, which must leave the old content or the new.
func (l *ledger) write(name string, content []byte, attempt func() error) error {
	err := attempt()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.files == nil {
		l.files = map[string][]digest{}
	}
	if err == nil {
		l.files[name] = nil
		l.writes++
	}
	if known, ok := l.files[name]; ok {
		l.files[name] = append(known, sha256.Sum256(content))
	}
	return err
}

func (l *ledger) acknowledge(name string, content []byte) {
	_ = l.write(name, content, func() error { return nil })
}

// verify reads each file back.
func (l *ledger) verify(read func(name string) ([]byte, error)) (lost error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(l.files)) {
		content, err := read(name)
		if err == nil && !slices.Contains(l.files[name], sha256.Sum256(content)) {
			err = fmt.Errorf("its %d bytes are not what was written", len(content))
		}
		if err != nil {
			lost = errors.Join(lost, fmt.Errorf("lost %s: %w", name, err))
		}
	}
	return lost
}

// verifyOnHost is for names that are paths of this host.
func (l *ledger) verifyOnHost() error { return l.verify(os.ReadFile) }
