package desktop_test

import (
	"context"
	"log"
	"os"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/desktop"
	"github.com/berth-sh/berth/provider"
)

func Example() {
	ctx := context.Background()
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	fleet := berth.NewFleet(berth.FleetOptions{})
	defer func() { check(fleet.Close()) }()
	m, err := fleet.Up(ctx, "gui", berth.Environment{Provider: "docker", Settings: provider.Settings{Desktop: true}})
	check(err)
	defer func() { check(m.Close()) }()
	d := desktop.New(m)
	defer d.Close()

	_, _, err = d.Open(ctx, desktop.App{Name: "editor"}, desktop.OpenOptions{URL: "note.txt"})
	check(err)
	check(d.Type(ctx, "Grüße, 世界 🙂"))
	menu, err := d.WaitFor(ctx, desktop.Query{Role: "menu", Text: "File"}, true)
	check(err)
	check(d.Click(ctx, menu.Elements[0], desktop.Left, 1))
	capture, err := d.Screenshot(ctx, desktop.ScreenshotOptions{})
	check(err)
	check(os.WriteFile("menu.png", capture.PNG, 0o644))
}
