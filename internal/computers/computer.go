package computers

import (
	"context"
	"slices"
	"sync"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/egress"
)

// Computer is a connection to one.
type Computer struct {
	*berth.Machine
	ID string
	// MachineID is empty for the local one.
	MachineID string
	// Spawned says that it ends with the session.
	Spawned bool
	Kind    Kind

	session *Session
	// users is guarded by the session's mu.
	users int

	mu      sync.Mutex
	denials []berth.Denial
	notices []string
}

// maxNews bounds the denials, and the notices, that wait to be told.
const maxNews = 10

// Hold keeps the connection open until another Done.
func (c *Computer) Hold() {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	c.users++
}

// Done ends a use.
func (c *Computer) Done() {
	c.session.mu.Lock()
	c.users--
	c.session.mu.Unlock()
	c.session.hangUpIdle()
}

func (c *Computer) followDenials() {
	denials, err := c.Denials(context.Background())
	if err != nil {
		return // it has no allowed hosts
	}
	go func() {
		for d := range denials {
			d.Dropped = 0
			c.mu.Lock()
			if len(c.denials) < maxNews && !slices.Contains(c.denials, d) {
				c.denials = append(c.denials, d)
			}
			c.mu.Unlock()
		}
	}()
}

// notify tells the user, and keeps for the agent what it would not learn as a denial.
func (c *Computer) notify(line string) {
	c.session.Notify(line)
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.notices) < maxNews && !egress.IsDenial(line) {
		c.notices = append(c.notices, line)
	}
}

// News returns the connections that were refused, and what else berth had to say, since it was last called.
func (c *Computer) News() (denials []berth.Denial, notices []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	denials, notices, c.denials, c.notices = c.denials, c.notices, nil, nil
	return denials, notices
}
