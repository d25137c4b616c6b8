package e2b

import (
	"net/http"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/hostrule"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/web"
	"github.com/berth-sh/berth/policy"
)

// everywhere is E2B's word for all traffic.
const everywhere = "0.0.0.0/0"

// network has the options of that name that berth can honour.
type network struct {
	AllowOut []string `json:"allowOut,omitempty"`
	DenyOut  []string `json:"denyOut,omitempty"`
	// Public is false if a request to a port needs the traffic token.
	Public *bool `json:"allowPublicTraffic,omitzero"`
	// Mask is the Host that a port's server is told, with ${PORT} for its number.
	Mask string `json:"maskRequestHost,omitzero"`
}

var networkKeys = []string{"allowOut", "denyOut", "allowPublicTraffic", "maskRequestHost"}

func refuse(format string, args ...any) error {
	return web.Errorf(http.StatusBadRequest, format, args...)
}

// narrow gives q, which has been planned, the network that was asked for. It only ever takes away.
// internet, unless nil, is allow_internet_access.
func (n network) narrow(q *lease.Request, internet *bool) error {
	cutOff := internet != nil && !*internet
	for _, entry := range n.DenyOut {
		if entry != everywhere && (entry != "::/0" || !slices.Contains(n.DenyOut, everywhere)) {
			return refuse("network.denyOut: berth cannot deny %.100q alone; deny %s, and list what is needed in allowOut", entry, everywhere)
		}
		cutOff = true
	}
	if all := slices.Contains(n.AllowOut, everywhere); all || internet != nil && *internet && !cutOff {
		if !q.Rights.Online {
			return refuse("this server's policy does not give a sandbox the whole internet; leave that option out to get %s, or start the server with --net host", describeHosts(q))
		}
		if all {
			return nil
		}
	}
	var wanted []hostrule.Rule
	for _, entry := range n.AllowOut {
		rule, err := hostrule.Parse(strings.TrimSuffix(strings.TrimSuffix(entry, "/32"), "/128"))
		if err != nil {
			return refuse("network.allowOut: %.100q: %v", entry, err)
		}
		if wanted = append(wanted, rule); !q.Rights.Online && !isWithin(rule, q.Doors.Hosts) {
			return refuse("network.allowOut: this server's policy does not allow %s; it gives %s", rule, describeHosts(q))
		}
	}
	if cutOff {
		confine(q, wanted)
	}
	return nil
}

func describeHosts(q *lease.Request) string {
	if len(q.Doors.Hosts) == 0 {
		return "no network"
	}
	return strings.Join(q.Doors.Hosts, ", ")
}

// confine keeps the secrets of the hosts that are left.
func confine(q *lease.Request, wanted []hostrule.Rule) {
	q.Access.Network, q.Rights.Online, q.Doors.Hosts = new(policy.NoNetwork), false, nil
	for _, rule := range wanted {
		q.Doors.Hosts = append(q.Doors.Hosts, rule.String())
	}
	q.Doors.Secrets = slices.DeleteFunc(slices.Clone(q.Doors.Secrets), func(secret string) bool {
		_, host, err := config.ParseSecret(secret)
		return err != nil || !isWithin(host, q.Doors.Hosts)
	})
}

// isWithin reports whether hosts allow all that rule does.
func isWithin(rule hostrule.Rule, hosts []string) bool {
	ports := []uint16{rule.Port}
	if rule.Port == 0 {
		ports = []uint16{80, 443}
	}
	name := rule.Host
	if rule.Wildcard {
		name = "*." + name // which only a wildcard matches
	}
	return !slices.ContainsFunc(ports, func(port uint16) bool {
		return !slices.ContainsFunc(hosts, func(host string) bool {
			allowed, err := hostrule.Parse(host)
			return err == nil && allowed.Allows(name, port)
		})
	})
}
