// Command app is another module's program. It runs its argument in a sandbox.
package main

import (
	"context"
	"log"
	"os"

	"github.com/berth-sh/berth"
)

func main() {
	ctx := context.Background()
	m, err := berth.Open(ctx, berth.Options{Dir: "."})
	if err != nil {
		log.Fatal(err)
	}
	cmd := m.Command(ctx, "sh", "-c", os.Args[1])
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		log.Fatal(err)
	}
	if err := m.Close(); err != nil {
		log.Fatal(err)
	}
}
