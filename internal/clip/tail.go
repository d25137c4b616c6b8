package clip

import "sync"

// Tail keeps the last 8 KiB of what is written to it. It is safe for concurrent use.
type Tail struct {
	mu   sync.Mutex
	data []byte
}

const tailSize = 8 << 10

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p[max(len(p)-tailSize, 0):]...)
	t.data = t.data[max(len(t.data)-tailSize, 0):]
	return len(p), nil
}

// Reset forgets what has been written.
func (t *Tail) Reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = nil
}

// String returns all that is kept. It may begin inside a character.
func (t *Tail) String() string { return t.Last(tailSize) }

// Last is like String, but returns at most n bytes.
func (t *Tail) Last(n int) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.data[max(len(t.data)-n, 0):])
}
