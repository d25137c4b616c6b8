package lease

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/berth-sh/berth/internal/state"
)

// migrations lead from each version of the schema to the next. None is ever changed.
var migrations = []string{`
CREATE TABLE installation (id TEXT NOT NULL, key TEXT NOT NULL) STRICT;
CREATE TABLE leases (
	id      TEXT PRIMARY KEY,
	machine TEXT NOT NULL,
	name    TEXT NOT NULL,
	scope   TEXT NOT NULL,
	holds   INTEGER NOT NULL,
	-- due is when a lease that holds nothing needs a look, in seconds since 1970.
	due     INTEGER NOT NULL,
	record  TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX one_holder ON leases (machine) WHERE holds;
CREATE UNIQUE INDEX one_name ON leases (name) WHERE holds AND name != '';
CREATE INDEX history ON leases (due) WHERE NOT holds;
`}

// store is the database. Any number of processes share it.
type store struct {
	db   *sql.DB
	path string
	// installation labels the machines. key never leaves the database.
	installation, key string
}

func openStore(ctx context.Context, dir string) (_ *store, err error) {
	s := &store{path: filepath.Join(dir, "leases.db")}
	defer func() { err = s.explain(err) }()
	if err := os.MkdirAll(filepath.Join(dir, holdersDir), 0o700); err != nil {
		return nil, err
	}
	// SQLite does not wait for a lock while it sets a database up.
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX)
	}
	defer syscall.Flock(int(lock.Fd()), syscall.LOCK_UN) //nolint:errcheck // a child that is starting may have a copy
	source := url.URL{Scheme: "file", Path: s.path, RawQuery: "_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"}
	if s.db, err = sql.Open("sqlite", source.String()); err != nil {
		return nil, err
	}
	s.db.SetMaxOpenConns(1)
	if err = s.migrate(ctx); err == nil {
		err = s.db.QueryRowContext(ctx, `SELECT id, key FROM installation`).Scan(&s.installation, &s.key)
	}
	if err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	return s, nil
}

func (s *store) explain(err error) error {
	if err == nil {
		return nil
	}
	if isDamage(err) {
		return fmt.Errorf("berth's record of machines, %s, is damaged: %w; restore a copy, or move it aside and remove its machines by hand", s.path, err)
	}
	if code := codeOf(err); code == sqlite3.SQLITE_CANTOPEN || code == sqlite3.SQLITE_IOERR || code == sqlite3.SQLITE_FULL {
		err = cmp.Or(state.Shortage(filepath.Dir(s.path)), err)
	}
	return fmt.Errorf("berth's record of machines, %s: %w", s.path, err)
}

var errVersion = errors.New("no berth writes its version")

// codeOf returns SQLite's primary code, or zero.
func codeOf(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return 0
}

func isDamage(err error) bool {
	code := codeOf(err)
	return code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB || errors.Is(err, sql.ErrNoRows) || errors.Is(err, errVersion)
}

func (s *store) migrate(ctx context.Context) error {
	var version int
	switch err := s.db.QueryRowContext(ctx, `PRAGMA user_version`).Scan(&version); {
	case err != nil || version == len(migrations):
		return err
	case version < 0:
		return errVersion
	case version > len(migrations):
		return fmt.Errorf("it has version %d, and this berth knows up to %d; upgrade berth", version, len(migrations))
	}
	t, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer t.Rollback() //nolint:errcheck // fails after Commit
	_, err = t.ExecContext(ctx, strings.Join(migrations[version:], "")+fmt.Sprintf("PRAGMA user_version = %d", len(migrations)))
	if err == nil && version == 0 {
		_, err = t.ExecContext(ctx, `INSERT INTO installation VALUES (?, ?)`, newID(), rand.Text())
	}
	if err != nil {
		return err
	}
	return t.Commit()
}

// newID returns 60 random bits, as lower-case letters and digits.
func newID() string { return strings.ToLower(rand.Text()[:12]) }

// tx is one transaction. After an error its methods do nothing, and it is not committed.
type tx struct {
	sql *sql.Tx
	err error
}

// change runs work as the only writer. It takes no context, since what has happened
// to a machine must be recorded even if its caller has given up.
func (s *store) change(work func(*tx) error) error {
	begun, err := s.db.BeginTx(context.Background(), nil)
	if err != nil {
		return s.explain(err)
	}
	defer begun.Rollback() //nolint:errcheck // fails after Commit
	t := &tx{sql: begun}
	if err := work(t); t.err != nil {
		return s.explain(t.err)
	} else if err != nil {
		return err
	}
	return s.explain(begun.Commit())
}

// condition picks leases. Each repeats that of a partial index, or SQLite would read all history.
type condition string

const (
	hasID              condition = "id = ?"
	holds              condition = "holds"
	holdsName          condition = "holds AND name != '' AND name = ?1"
	holdsMachine       condition = "holds AND machine = ?1"
	holdsNameOrMachine condition = "rowid = coalesce((SELECT rowid FROM leases WHERE " + holdsName + "), (SELECT rowid FROM leases WHERE " + holdsMachine + "))"
	holdsScope         condition = "holds AND scope = ?"
	historyDue         condition = "NOT holds AND due <= ?"
)

// query has a plus so that SQLite sorts a few rows, and does not walk all in order.
func (c condition) query() string {
	return `SELECT id, machine, name, holds, record FROM leases WHERE ` + string(c) + ` ORDER BY +rowid`
}

// all returns the leases that meet a condition, oldest first.
func (t *tx) all(where condition, args ...any) (records []*Record) {
	if t.err != nil {
		return nil
	}
	rows, err := t.sql.Query(where.query(), args...)
	if t.err = err; err != nil {
		return nil
	}
	defer rows.Close() //nolint:errcheck // Err has it
	for rows.Next() {
		var columns Record
		var data []byte
		if t.err = rows.Scan(&columns.ID, &columns.Machine.ID, &columns.Machine.Name, &columns.Holds, &data); t.err != nil {
			return nil
		}
		records = append(records, decode(columns, data))
	}
	t.err = rows.Err()
	return records
}

func decode(columns Record, data []byte) *Record {
	r := new(Record)
	if err := json.Unmarshal(data, r); err != nil || r.ID != columns.ID || r.Machine.ID != columns.Machine.ID ||
		r.Machine.Name != columns.Machine.Name || !slices.Contains(states, r.State) {
		columns.Broken = errUnreadable
		return &columns
	}
	if r.Broken = r.Machine.Settings.Validate(); r.Broken == nil && r.Machine.Name != "" {
		r.Broken = CheckName(r.Machine.Name)
	}
	return r
}

var errUnreadable = errors.New("its record cannot be read")

// one returns the newest such lease, or nil.
func (t *tx) one(where condition, args ...any) *Record {
	if records := t.all(where, args...); len(records) > 0 {
		return records[len(records)-1]
	}
	return nil
}

func (t *tx) exec(query string, args ...any) {
	if t.err == nil {
		_, t.err = t.sql.Exec(query, args...)
	}
}

func (t *tx) put(r *Record) {
	data, _ := json.Marshal(r) // it has only plain data
	t.exec(`INSERT INTO leases VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (id) DO UPDATE SET holds = ?5, due = ?6, record = ?7`,
		r.ID, r.Machine.ID, r.Machine.Name, r.Machine.Scope, r.Holds, r.nextLook().Unix(), string(data))
}

// claim puts r, as one that nobody else may work on while claimant lasts.
func (t *tx) claim(r *Record, claimant *token) {
	if t.err == nil {
		r.Claimant, t.err = claimant.name()
	}
	t.put(r)
}

func (t *tx) forget(r *Record) { t.exec(`DELETE FROM leases WHERE id = ?`, r.ID) }

func (s *store) put(r *Record) error {
	return s.change(func(t *tx) error { t.put(r); return nil })
}
