package ssh

import (
	"errors"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/berth-sh/berth/provider"
)

func TestPrepareSplitsHostsAndIsIdempotent(t *testing.T) {
	here, _ := os.Getwd()
	for host, want := range map[string]provider.Settings{
		"box":           {Host: "box"},
		"me@corp@box:2": {Host: "box", User: "me@corp", Port: 2},
		"fe80::1%eth0":  {Host: "fe80::1%eth0"},
		"[::1]":         {Host: "::1"},
		"me@[::1]:2222": {Host: "::1", User: "me", Port: 2222},
	} {
		want.Dir, want.SSHConfig = "~/x", here+"/gone"
		got := provider.Settings{Host: host, Dir: "~/x", SSHConfig: "gone"}
		for range 2 {
			var err error
			if got, err = New().Prepare(got); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s: got %+v, %v", host, got, err)
			}
		}
	}
}

func TestPrepareRefusesBadSettings(t *testing.T) {
	for want, all := range map[provider.Code][]provider.Settings{
		provider.InvalidHost:       {{}, {Host: "me@"}, {Host: ":22"}, {Host: "-oProxyCommand"}, {Host: "a;b"}, {Host: "[::1"}},
		provider.InvalidUser:       {{Host: "@h"}, {Host: "-l@h"}, {Host: "a@h", User: "b"}},
		provider.InvalidPort:       {{Host: "h:0"}, {Host: "h:65536"}, {Host: "h:"}, {Host: "[::1]:x"}, {Host: "h:1", Port: 2}, {Host: "h", Port: -1}},
		provider.InvalidKnownHosts: {{Host: "h", KnownHosts: "relative"}, {Host: "h", KnownHosts: "/%h"}},
		provider.InvalidSettings: {
			{Host: "h"},
			{Host: "h", Dir: "~other/x"},
			{Host: "h", Dir: "d", Image: "i"},
			{Host: "h", Dir: "d", Private: []string{"p"}},
			{Host: "h", Dir: "d", SSHConfig: "/a;b"},
			{Host: "h", Dir: "d", SSHConfig: "/"},
		},
	} {
		for _, s := range all {
			if _, err := New().Prepare(s); !errors.Is(err, want) {
				t.Errorf("%+v: got %v, want %s", s, err, want)
			}
		}
	}
}

func TestMarksAreFoundAcrossReadsAndLookalikesPass(t *testing.T) {
	const text = "a\x1eNON\x1e\x1eNONCEexit 7\nb\x1eNO"
	for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
		var out strings.Builder
		m := newMarked(r, "NONCE")
		if word, rest, err := m.next(&out); word != "exit" || rest != "7" || err != nil {
			t.Errorf("got %q, %q, %v", word, rest, err)
		}
		if _, _, err := m.next(&out); !errors.Is(err, io.EOF) || out.String() != "a\x1eNON\x1eb\x1eNO" {
			t.Errorf("got %q, %v", &out, err)
		}
	}
}

func TestBadVariableIsNamedWithoutItsValue(t *testing.T) {
	for _, entry := range []string{"a-b=dummy", "1a=dummy", "a;x=dummy", "=dummy", "a=dummy\x00"} {
		if _, err := exports([]string{entry}); err == nil || strings.Contains(err.Error(), "dummy") {
			t.Errorf("%q: got %v", entry, err)
		}
	}
}

func TestTheSuggestedCommandIsSafeToPaste(t *testing.T) {
	got := askCommand(provider.Settings{Host: "box", Port: 2, KnownHosts: "/r&d/hosts"})
	if want := "ssh -o 'UserKnownHostsFile=/r&d/hosts' -p 2 -o StrictHostKeyChecking=ask box true"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
