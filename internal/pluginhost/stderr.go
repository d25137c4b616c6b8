package pluginhost

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth-sh/berth/internal/clip"
	"github.com/berth-sh/berth/internal/printable"
)

const (
	// maxTail is how much of a worker's stderr an error has.
	maxTail = 8000
	// maxLog is the size at which a log makes way for a new one.
	maxLog = 1 << 20
	// maxLogLine bounds a line. A longer one is left out, since cutting it could split a secret.
	maxLogLine = 64 << 10
)

// tail is the end of a stderr.
type tail struct{ clip.Tail }

// explain adds it to err.
func (t *tail) explain(err error) error {
	if text := strings.TrimSpace(strings.ToValidUTF8(t.Last(maxTail), "")); text != "" {
		return fmt.Errorf("%w: %s", err, printable.Line(strings.ReplaceAll(text, "\n", " ")))
	}
	return err
}

// copyStderr writes each line to kept and to the log at path, with no secret in it.
func copyStderr(from io.Reader, kept *tail, path string, redact *strings.Replacer) {
	for lines := bufio.NewReaderSize(from, maxLogLine); ; {
		data, more, err := lines.ReadLine()
		if err != nil {
			return
		}
		line := redact.Replace(string(data))
		for more {
			_, more, _ = lines.ReadLine()
			line = "[a line of more than 64 KiB]"
		}
		fmt.Fprintln(kept, line)
		appendToLog(path, time.Now().UTC().Format(time.RFC3339)+" "+printable.Line(line)+"\n")
	}
}

// appendToLog opens the file each time, since other processes share and replace it.
func appendToLog(path, line string) {
	_ = os.MkdirAll(filepath.Dir(path), 0o700)
	if info, err := os.Stat(path); err == nil && info.Size() > maxLog {
		_ = os.Rename(path, path+".old")
	}
	if f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		defer f.Close()
		_, _ = f.WriteString(line) // a full disk must not stop the worker
	}
}
