package doors_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-sh/berth/internal/doors"
	"github.com/berth-sh/berth/internal/egress"
)

func TestSummaryListsTheFirstOnceEach(t *testing.T) {
	u := user{T: t}
	var ds doors.Denials
	for range 3 {
		ds.Add(egress.Denial{Host: "2001:db8::1", Port: 443, Allow: "[2001:db8::1]"})
	}
	u.equal(ds.Summary(), "[blocked [2001:db8::1]:443; allow it with --allow-host '[2001:db8::1]']")
	for port := range uint16(100) {
		ds.Add(egress.Denial{Host: "a.test", Port: port + 1})
	}
	u.equal(ds.Summary()[19:], "[blocked a.test:19 blocked 81 more connections, to other hosts]")
}

func TestRetriesAreToldOnlyNowAndThen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ds doors.Denials
		var told []string
		ds.Tell(func(line string) { told = append(told, line) }, doors.MachineCure("box"))
		for range 8 {
			ds.Add(egress.Denial{Host: "a.test", Port: 22, Allow: "a.test:22"})
			time.Sleep(time.Second) // on synctest's clock
		}
		const line = "blocked a.test:22; allow it with `berth allow box a.test:22` on the host"
		user{T: t}.equal(told, "["+line+" "+line+"]")
	})
}

func TestSlowFollowerLearnsWhatItMissed(t *testing.T) {
	var ds doors.Denials
	ctx, cancel := context.WithCancel(t.Context())
	followed := ds.Follow(ctx)
	for range cap(followed) + 5 {
		ds.Add(egress.Denial{Host: "a.test"})
	}
	<-followed
	ds.Add(egress.Denial{Host: "last.test"})
	cancel()
	var last doors.Followed
	for last = range followed {
		continue
	}
	user{T: t}.equal([]any{last.Host, last.Dropped}, "[last.test 5]")
}

func TestWhatIsTakenEarlyIsNotRepeated(t *testing.T) {
	u := user{T: t}
	var ds doors.Denials
	ds.Add(egress.Denial{Host: "a.test", Port: 1})
	u.equal(len(ds.News()), "1")
	u.equal(ds.Take(), "[blocked a.test:1]")
	ds.Add(egress.Denial{Host: "a.test", Port: 1})
	ds.Add(egress.Denial{Host: "b.test", Port: 1})
	u.equal(ds.Summary(), "[blocked b.test:1]")
}

func TestCuresNameAPreset(t *testing.T) {
	for rule, want := range map[string]string{
		"registry.npmjs.org": "@npm, or name only registry.npmjs.org", "api.github.com": "@github, or name only api.github.com",
		"github.com:22": "@github, or name only github.com:22", "pypi.org:8443": "pypi.org:8443", "notgithub.com": "notgithub.com",
	} {
		user{T: t}.equal(doors.FlagCure(rule), "--allow-host "+want)
		user{T: t}.equal(doors.WithFlagCures(doors.MachineCure("box")(rule)), "--allow-host "+want)
	}
}
