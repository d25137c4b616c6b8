package checkpoint

import (
	"fmt"
	"io/fs"
	"time"

	"github.com/berth-sh/berth/internal/codec"
	"github.com/berth-sh/berth/internal/gitmeta"
)

// record is a checkpoint as it is stored.
type record struct {
	id      int
	time    int64
	message string
	undoing int
	// tree is the hash of the top's manifest.
	tree string
	// hidden and hiddenGlobs are those of the policy at the time.
	hidden, hiddenGlobs []string
	// spared are new paths that an undo to it has left, since they were ignored by then.
	// They must outlast the rule, which that undo removes.
	spared []string
	// checked says that the tree had nothing in it that the guard had yet to see.
	checked bool
	// hadRepo says that there was a sound repository, which stood at head.
	hadRepo bool
	head    gitmeta.Head
}

func (r *record) Code(c *codec.Coder) {
	codec.Int(c, &r.time)
	codec.String(c, &r.message)
	codec.Int(c, &r.undoing)
	codec.String(c, &r.tree)
	codec.Strings(c, &r.hidden)
	codec.Strings(c, &r.hiddenGlobs)
	codec.Strings(c, &r.spared)
	codec.Bool(c, &r.checked)
	codec.Bool(c, &r.hadRepo)
	codec.String(c, &r.head.Branch)
	codec.String(c, &r.head.Commit)
}

func (r *record) describe(current int) Checkpoint {
	return Checkpoint{ID: r.id, Time: time.Unix(0, r.time), Message: r.message, Undoing: r.undoing, Current: r.id == current}
}

// missingError says that there is no such checkpoint.
type missingError string

func (e missingError) Error() string { return string(e) }
func (missingError) Unwrap() error   { return fs.ErrNotExist }

// ErrNone says that a tree has no checkpoint at all.
const ErrNone = missingError("there is no checkpoint yet; `berth checkpoint` takes one")

func (s *store) current() (id int, err error) {
	err = s.tx.QueryRow(`SELECT current FROM status`).Scan(&id)
	return id, err
}

func (s *store) setCurrent(id int) error {
	return s.exec(`UPDATE status SET current = ?1 WHERE current != ?1`, id)
}

// records returns those that a clause selects.
func (s *store) records(clause string) (all []record, err error) {
	var id int
	var data []byte
	err = s.each(`SELECT id, record FROM checkpoints `+clause, func() error {
		r := record{id: id}
		if codec.Unmarshal(data, &r) != nil {
			return errDamaged
		}
		all = append(all, r)
		return nil
	}, &id, &data)
	return all, err
}

// record takes zero for the current one.
func (s *store) record(id int) (record, error) {
	found, err := s.records(fmt.Sprintf(`WHERE id = (SELECT iif(%d = 0, current, %[1]d) FROM status)`, id))
	switch {
	case err != nil:
		return record{}, err
	case len(found) > 0:
		return found[0], nil
	case id == 0:
		return record{}, ErrNone
	}
	return record{}, missingError(fmt.Sprintf("there is no checkpoint %d; `berth log` lists them", id))
}

// add gives r its ID.
func (s *store) add(r *record) error {
	return s.tx.QueryRow(`INSERT INTO checkpoints (record) VALUES (?) RETURNING id`, codec.Append(nil, r)).Scan(&r.id)
}

func (s *store) update(r *record) error {
	return s.exec(`UPDATE checkpoints SET record = ? WHERE id = ?`, codec.Append(nil, r), r.id)
}
