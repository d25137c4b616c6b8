package lease

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/berth-sh/berth/provider"
)

func (w *world) file() []byte {
	w.Helper()
	data, err := os.ReadFile(w.store.path)
	w.ok(err)
	return data
}

func TestUnusableDatabaseIsOneClearErrorAndStaysAsItIs(t *testing.T) {
	const versionAt = 60 // in SQLite's header
	for name, c := range map[string]struct {
		damage func([]byte) []byte
		want   string
	}{
		"newer":     {func(b []byte) []byte { b[versionAt+3] = 9; return b }, "it has version 9, and this berth knows up to 1; upgrade berth"},
		"negative":  {func(b []byte) []byte { b[versionAt] = 0xff; return b }, "is damaged"},
		"text":      {func([]byte) []byte { return bytes.Repeat([]byte("text\n"), 999) }, "is damaged"},
		"cut short": {func(b []byte) []byte { return b[:len(b)/2] }, "is damaged"},
		"zeroed":    {func(b []byte) []byte { clear(b[2*4096:]); return b }, "is damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			h := w.acquire(named("dev"))
			w.ok(w.Close())
			whole, damaged := w.file(), c.damage(w.file())
			w.ok(os.WriteFile(w.store.path, damaged, 0o600))

			m, err := Open(w.ctx, w.Options)
			if err == nil {
				err = errors.Join(errOf(m.Collect(w.ctx)), m.Close())
			}
			w.says(err, w.store.path)
			w.says(err, c.want)
			equal(w, bytes.Equal(w.file(), damaged), true)

			w.ok(os.WriteFile(w.store.path, whole, 0o600))
			w.restart()
			w.stands(h, Active, Running)
		})
	}
}

func TestDatabaseMayHaveAnyPathAndIsPrivate(t *testing.T) {
	w := worldIn(t, filepath.Join(t.TempDir(), "a b?c=d#%41"))
	info, err := os.Stat(w.dir)
	w.ok(err)
	equal(w, info.Mode().Perm(), 0o700)
	equal(w, len(w.file()) > 0, true)
}

func TestNoSecretIsInTheDatabaseOrInANotice(t *testing.T) {
	const secret = "dummy-S3cret"
	t.Setenv("PASSED", secret)
	w := worldIn(t, t.TempDir())
	q := reusable("one")
	q.Access.Env, q.Access.File = []string{"GIVEN=" + secret, "PASSED"}, t.TempDir()+"/policy.toml"
	w.ok(os.WriteFile(q.Access.File, []byte(`env = ["FILED=`+secret+`"]`), 0o600))
	w.idle(q)
	for _, leak := range []error{errors.New(secret), provider.Errorf(provider.Gone, secret), provider.Errorf(secret, "an odd code")} {
		w.fake.Hook = func(context.Context, string, provider.Ref) error { return leak }
		w.is(w.refused(q), leak)
		w.is(w.refused(ephemeral()), leak)
		for range warnAfter {
			w.ok(errOf(w.Collect(w.ctx)))
		}
	}
	equal(w, len(w.notices) > 0, true)

	log, err := os.ReadFile(w.store.path + "-wal")
	w.ok(err)
	all := fmt.Append(append(w.file(), log...), w.notices)
	equal(w, bytes.Contains(all, []byte(`["FILED","GIVEN","PASSED"]`)), true)
	for _, form := range []string{secret, hex.EncodeToString([]byte(secret)), base64.RawStdEncoding.EncodeToString([]byte(secret))} {
		equal(w, bytes.Contains(all, []byte(form)), false)
	}
}

func TestBrokenRecordIsListedNeverUsedAndHarmsNoOther(t *testing.T) {
	for name, record := range map[string]string{
		"no JSON":       `'{"id":'`,
		"another's":     `json_set(record, '$.machine.id', 'other')`,
		"bad host":      `json_set(record, '$.machine.settings.host', '-v')`,
		"another name":  `json_set(record, '$.machine.name', 'other')`,
		"unknown state": `json_set(record, '$.state', 'asleep')`,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.acquire(named("bad"))
			w.idle(reusable("one"))
			w.sql(`UPDATE leases SET record = ` + record)
			w.fake.Hook = func(_ context.Context, call string, _ provider.Ref) error {
				t.Errorf("the provider was asked to %s", call)
				return nil
			}
			equal(w, w.statuses(), "bad broken, broken")
			w.says(errOf(w.Reach(w.ctx, ByName("bad"))), "bad is broken")
			w.says(w.Stop(w.ctx, "bad"), "bad is broken")
			w.is(w.refused(named("bad")), provider.NameTaken)
			w.ok(errOf(w.Collect(w.ctx)))

			w.fake.Hook = nil
			equal(w, w.acquire(reusable("two")).Outcome, Created)
			w.orphans(1)
			equal(w, w.swept(), 2)
			w.ok(w.Remove(w.ctx, "bad"))
			w.says(errors.New(w.notices[0]), "bad is forgotten, but its machine")
			w.acquire(named("bad"))
			equal(w, w.statuses(), "broken, stopped, bad running")
		})
	}
}

// The file is what a released berth has written, so it is never changed.
func TestDatabaseOfVersionOneOpensWhole(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	script, err := os.ReadFile("testdata/version1.sql")
	db, _ := sql.Open("sqlite", dir+"/leases.db")
	if err := errors.Join(err, errOf(db.Exec(string(script))), db.Close()); err != nil {
		t.Fatal(err)
	}
	w := worldIn(t, dir)
	records := w.records("1")
	equal(w, len(records), 7)
	for _, r := range records {
		w.ok(r.Broken)
		var stored []byte
		var was, is any
		read, _ := json.Marshal(r)
		w.ok(w.store.db.QueryRow(`SELECT record FROM leases WHERE id = ?`, r.ID).Scan(&stored))
		if w.ok(errors.Join(json.Unmarshal(stored, &was), json.Unmarshal(read, &is))); !reflect.DeepEqual(was, is) {
			t.Errorf("stored %s\nread %s", stored, read)
		}
		if r.Holds {
			w.fake.Add(w.ref(r))
		}
	}
	equal(w, w.statuses(), "dev stopped, stopped, stopped, pending_cleanup, stopped, running")

	// Its fingerprints still match, and what it owed is done.
	w.pass(time.Minute)
	equal(w, w.acquire(named("dev")).Outcome, Resumed)
	equal(w, w.acquire(reusable("next")).Outcome, Resumed)
	equal(w, w.statuses(), "dev running, stopped, stopped, running")
	equal(w, len(w.fake.Machines()), 4)
}

func TestNoQueryReadsAllHistory(t *testing.T) {
	w := newWorld(t)
	scans := func(c condition) bool {
		rows, err := w.store.db.Query("EXPLAIN QUERY PLAN "+c.query(), "x")
		w.ok(err)
		defer rows.Close() //nolint:errcheck // Err has it
		for rows.Next() {
			var step string
			if w.ok(rows.Scan(new(int), new(int), new(int), &step)); step == "SCAN leases" {
				return true
			}
		}
		w.ok(rows.Err())
		return false
	}
	if !scans("holds AND record = ? OR due") {
		t.Fatal("a scan goes unnoticed")
	}
	for _, c := range []condition{hasID, holds, holdsName, holdsMachine, holdsNameOrMachine, holdsScope, historyDue} {
		if scans(c) {
			t.Errorf("%s uses no index", c)
		}
	}
}
