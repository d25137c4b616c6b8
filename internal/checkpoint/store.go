package checkpoint

import (
	"cmp"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"syscall"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/berth-sh/berth/internal/state"
)

// version is that of the schema, and of all that is encoded in it but seen's listings.
const version = 1

const schema = `
PRAGMA page_size = 8192;
PRAGMA auto_vacuum = FULL;
BEGIN;
-- An object is a chunk of a file, the hashes of a longer file's chunks, or a manifest.
CREATE TABLE objects (hash BLOB NOT NULL UNIQUE, data BLOB NOT NULL) STRICT;
CREATE TABLE checkpoints (id INTEGER PRIMARY KEY AUTOINCREMENT, record BLOB NOT NULL) STRICT;
-- seen has each directory as it was last listed, so that what is unchanged need not be read.
CREATE TABLE seen (path BLOB NOT NULL UNIQUE, digest BLOB NOT NULL, manifest BLOB NOT NULL, listing BLOB NOT NULL) STRICT;
CREATE TABLE status (current INTEGER NOT NULL, tidied INTEGER NOT NULL) STRICT;
INSERT INTO status VALUES (0, unixepoch());
PRAGMA user_version = 1;
COMMIT;
`

var errDamaged = errors.New("some content is missing or altered")

// store is the database, always in a transaction. Its user holds the lock.
//
// Its calls take no context, which would cost a goroutine each.
type store struct {
	dir        string
	db         *sql.DB
	tx         *sql.Tx
	statements map[string]*sql.Stmt
}

func openStore(dir string) (s *store, err error) {
	s = &store{dir: dir}
	// Unlike a write-ahead log, a journal writes new content once.
	const settings = "_pragma=locking_mode(EXCLUSIVE)&_pragma=journal_mode(TRUNCATE)&_pragma=synchronous(FULL)&_pragma=temp_store(MEMORY)"
	source := url.URL{Scheme: "file", Path: filepath.Join(dir, databaseFile), RawQuery: settings}
	if s.db, err = sql.Open("sqlite", source.String()); err != nil {
		return nil, err
	}
	s.db.SetMaxOpenConns(1)
	var found int
	switch err = s.db.QueryRow(`PRAGMA user_version`).Scan(&found); {
	case err != nil || found == version:
	case found == 0:
		_, err = s.db.Exec(schema)
	default:
		err = fmt.Errorf("the checkpoints in %s have version %d, and this berth knows %d; upgrade berth", dir, found, version)
	}
	if err == nil {
		err = s.begin()
	}
	if err != nil {
		_ = s.db.Close()
		return nil, err
	}
	return s, nil
}

func (s *store) begin() (err error) {
	s.statements = map[string]*sql.Stmt{}
	tx, err := s.db.Begin()
	if err == nil {
		s.tx = tx
	}
	return err
}

func (s *store) commit() error {
	if err := s.tx.Commit(); err != nil {
		return err
	}
	return s.begin()
}

// close drops what was not committed.
func (s *store) close() { _, _ = s.tx.Rollback(), s.db.Close() }

// explain adds the cause and the cure to an error of the store in dir.
func explain(dir string, err error) error {
	code := 0
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		code = failure.Code() & 0xff
	}
	switch {
	case code == sqlite3.SQLITE_FULL:
		return fmt.Errorf("cannot write the checkpoints in %s: %w", dir, syscall.ENOSPC)
	case code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB || errors.Is(err, errDamaged):
		return fmt.Errorf("the checkpoints in %s are damaged: %w; remove that directory to start anew", dir, err)
	case code == sqlite3.SQLITE_CANTOPEN || code == sqlite3.SQLITE_IOERR:
		return fmt.Errorf("the checkpoints in %s: %w", dir, cmp.Or(state.Shortage(dir), err))
	case code != 0:
		return fmt.Errorf("the checkpoints in %s: %w", dir, err)
	}
	return err
}

func (s *store) prepare(query string) (statement *sql.Stmt, err error) {
	if statement = s.statements[query]; statement == nil {
		statement, err = s.tx.Prepare(query)
		s.statements[query] = statement
	}
	return statement, err
}

func (s *store) exec(query string, args ...any) error {
	statement, err := s.prepare(query)
	if err == nil {
		_, err = statement.Exec(args...)
	}
	return err
}

// lookUp leaves the columns as they are if no row has the key.
func (s *store) lookUp(query, key string, columns ...any) error {
	statement, err := s.prepare(query)
	if err != nil {
		return err
	}
	if err = statement.QueryRow(blob(key)).Scan(columns...); errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
}

// each scans each row into columns, and then calls visit.
func (s *store) each(query string, visit func() error, columns ...any) error {
	rows, err := s.tx.Query(query)
	if err != nil {
		return err
	}
	defer rows.Close() //nolint:errcheck // Err has it
	for err == nil && rows.Next() {
		if err = rows.Scan(columns...); err == nil {
			err = visit()
		}
	}
	return errors.Join(err, rows.Err())
}

// blob is never nil, which would be NULL.
func blob(text string) []byte { return append([]byte{}, text...) }

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return string(sum[:])
}

// put keeps data, which is not empty, and returns its hash.
func (s *store) put(data []byte) (string, error) {
	hash := hashOf(data)
	return hash, s.exec(`INSERT OR IGNORE INTO objects VALUES (?, ?)`, blob(hash), data)
}

func (s *store) get(hash string) (data []byte, err error) {
	if err = s.lookUp(`SELECT data FROM objects WHERE hash = ?`, hash, &data); err == nil && hashOf(data) != hash {
		err = errDamaged
	}
	return data, err
}
