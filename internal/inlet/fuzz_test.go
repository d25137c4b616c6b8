package inlet

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/berth-sh/berth/internal/printable"
)

// FuzzAnswer checks that a reply is to the question, and that its address leads back to the name.
func FuzzAnswer(f *testing.F) {
	f.Add(query("A.test.", dnsmessage.TypeA))
	f.Add(query("x.localhost.", dnsmessage.TypeA))
	f.Add(query("1.0.19.198.in-addr.arpa.", dnsmessage.TypePTR))
	f.Add([]byte("\x00\x07\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\xc0\x0c\x00\x01\x00\x01")) // a name that points at itself
	f.Fuzz(func(t *testing.T, asked []byte) {
		var n names
		var parser dnsmessage.Parser
		var m dnsmessage.Message
		reply := n.answer(asked)
		if reply == nil {
			return
		}
		header, _ := parser.Start(asked)
		question, err := parser.Question()
		if err = errors.Join(err, m.Unpack(reply)); err != nil || m.ID != header.ID || !slices.Equal(m.Questions, []dnsmessage.Question{question}) ||
			len(reply) > 512 || n.answer(reply) != nil {
			t.Fatalf("the reply is %v and %v", m, err)
		}
		for _, answer := range m.Answers {
			a, ok := answer.Body.(*dnsmessage.AResource)
			if !ok {
				t.Fatalf("the answer is %v", answer)
			}
			address := netip.AddrFrom4(a.A)
			if name := n.at(address); !address.IsLoopback() && (name+"." != strings.ToLower(question.Name.String()) || printable.Line(name) != name) {
				t.Fatalf("%v stands for %q", address, name)
			}
		}
	})
}
