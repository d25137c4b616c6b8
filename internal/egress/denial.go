package egress

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/berth-sh/berth/internal/hostrule"
	"github.com/berth-sh/berth/internal/sockdiag"
)

// Denial is a connection that was refused.
type Denial struct {
	Host string `json:"host"`
	Port uint16 `json:"port"`
	// Reason is empty if the host is simply not allowed.
	Reason string `json:"reason,omitzero"`
	// Allow is the rule that would let it through, if any would.
	Allow string `json:"allow,omitzero"`
}

func notAllowed(t Target) *Denial {
	return &Denial{Host: t.Host, Port: t.Port, Allow: hostrule.For(t.Host, t.Port).String()}
}

func denied(t Target, format string, args ...any) *Denial {
	return &Denial{Host: t.Host, Port: t.Port, Reason: fmt.Sprintf(format, args...)}
}

func (d *Denial) Error() string { return d.Line(nil) }

// Blocked begins each line about refused connections.
const Blocked = "blocked "

// IsDenial reports whether a notice is such a line.
func IsDenial(notice string) bool { return strings.HasPrefix(notice, Blocked) }

// Line describes d. cure, unless nil, says how a user allows a rule.
func (d *Denial) Line(cure func(rule string) string) string {
	line := Blocked + Target{Host: d.Host, Port: d.Port}.String()
	if d.Reason != "" {
		line += ": " + d.Reason
	}
	if d.Allow != "" && cure != nil {
		line += "; allow it with " + cure(d.Allow)
	}
	return line
}

// Knock notes that a command has found nothing on a port of its loopback. That is a
// denial if the caller's host has a server there.
func (g *Gate) Knock(port uint16) {
	if t := (Target{Host: hostrule.Localhost, Port: port}); sockdiag.Listens(port) && g.allowing(t) == nil {
		g.explain(notAllowed(t))
	}
}

// explain reports err if it is a denial, and returns what the command is told.
func (g *Gate) explain(err error) (status int, message string) {
	d, ok := errors.AsType[*Denial](err)
	if !ok {
		return http.StatusBadGateway, "berth: " + err.Error()
	}
	if g.Denied != nil {
		g.Denied(*d)
	}
	return http.StatusForbidden, "berth: " + d.Line(g.Cure)
}
