package lease

import (
	"github.com/berth-sh/berth/internal/doors"
)

// Doors returns the ways out that r's machine has now.
func (r *Record) Doors() doors.Plan { return r.Machine.Doors.With(r.Allowed) }

// Allow adds hosts to a lease. The next lease on its machine does not get them.
func (m *Manager) Allow(id string, more doors.Plan) error {
	return m.store.change(func(t *tx) error {
		r, err := m.find(t, ByID(id))
		if err == nil && r.Broken == nil {
			r.Allowed = r.Allowed.With(more)
			t.put(r)
		}
		return err
	})
}

// Sign returns a secret that follows from text, and that only a reader of the database can know.
func (m *Manager) Sign(text ...string) string {
	return digest(m.store.key, append([]string{"signed"}, text...))
}

// Seed returns the secret from which the certificate authority of r's machine follows.
func (m *Manager) Seed(r *Record) []byte {
	return []byte(digest(m.store.key, [...]string{"certificate authority", r.Machine.ID}))
}
