package cli

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/berth-sh/berth/desktop"
	"github.com/berth-sh/berth/internal/egress"
)

func screenshotCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "screenshot NAME [FILE]",
		Short: "Save a picture of a machine's desktop",
		Long: `Save a picture of a machine's desktop, as a PNG.

FILE is NAME.png unless you name one, and "-" is the standard output.`,
		Example: `  berth screenshot gui
  berth screenshot gui - | display`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) < 1 || len(args) > 2 {
				return errors.New("name one machine and at most one file, as in `berth screenshot gui now.png`")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			file := append(args, args[0]+".png")[1]
			if file == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
				return errors.New("a picture would garble the terminal; name a file, or redirect the output")
			}
			m, done, err := attach(cmd.Context(), args[0], egress.IsDenial) // a browser makes some all the time
			if err != nil {
				return err
			}
			defer done()
			d := desktop.New(m)
			defer d.Close()
			capture, err := d.Screenshot(cmd.Context(), desktop.ScreenshotOptions{})
			if err != nil {
				return err
			}
			if file == "-" {
				_, err = cmd.OutOrStdout().Write(capture.PNG)
				return err
			}
			if err := savePicture(file, capture.PNG); err != nil || len(args) == 2 {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), file)
			return err
		},
	}
}

// savePicture follows no link, since one in the project could lead to any file of the user's.
func savePicture(path string, png []byte) error {
	if info, err := os.Lstat(path); err == nil && info.Mode()&os.ModeSymlink != 0 {
		return fmt.Errorf("%s is a link, which an agent could have made; remove it, or name another file", path)
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(png)
	return errors.Join(err, f.Close())
}
