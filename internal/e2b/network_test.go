package e2b

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/doors"
	"github.com/berth-sh/berth/internal/lease"
)

func TestANetworkIsOnlyNarrowed(t *testing.T) {
	for allowOut, want := range map[string]string{
		"":                           "[] []",
		"api.test":                   "[api.test] [KEY@api.test]",
		"API.test:443 a.b.wide.test": "[api.test:443 a.b.wide.test] []",
		"*.b.wide.test 192.0.2.1/32": "[*.b.wide.test 192.0.2.1] []",
		"*.wide.test db.test:5432":   "[*.wide.test db.test:5432] []",
		"wide.test":                  "does not allow wide.test",
		"*.api.test":                 "does not allow *.api.test",
		"api.test:22":                "does not allow api.test:22",
		"db.test":                    "does not allow db.test",
		"192.0.2.0/24":               "network.allowOut",
		"@npm":                       "network.allowOut",
		"api.test " + everywhere:     "whole internet",
	} {
		q := lease.Request{Doors: doors.Plan{Hosts: []string{"api.test", "*.wide.test", "db.test:5432", "192.0.2.1"}, Secrets: []string{"KEY@api.test"}}}
		err := network{AllowOut: strings.Fields(allowOut), DenyOut: []string{everywhere}}.narrow(&q, nil)
		if got := fmt.Sprint(q.Doors.Hosts, q.Doors.Secrets); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %s and %v, want %s", allowOut, got, err, want)
		}
	}
}
