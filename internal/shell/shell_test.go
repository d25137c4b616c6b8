package shell

import (
	"os/exec"
	"testing"
	"unicode/utf8"
)

func TestTheShellReadsItBack(t *testing.T) {
	var everyByte []byte
	for b := range 255 {
		everyByte = append(everyByte, byte(b+1))
	}
	for _, text := range []string{"a/b.c", "a $(b) c", `it's\`, "", "\xff\n", "~", "a=b", "é\uFFFD", string(everyByte)} {
		script := "printf '[%s]' " + Quote(text) + " " + Word(text)
		sh := exec.Command("/bin/sh", "-c", script)
		sh.Dir = t.TempDir()
		if out, err := sh.Output(); string(out) != "["+text+"]["+text+"]" || !utf8.ValidString(script) {
			t.Errorf("%s gives %q and %v", script, out, err)
		}
	}
}
