package e2e

import (
	"image"
	"image/color"
	"net/url"
	"strings"
	"testing"
)

const greeting = "Grüße, 世界 🙂"

func TestDesktopSavesAnyTextThroughAnEditorsMenu(t *testing.T) {
	at(t, everyProvider, func(s *site) {
		s.write("note.txt", "")
		c := s.atDesktop()
		c.do("open_application", with{"name": "editor", "url": "note.txt"}).is("windows.0.app", "Mousepad").is("windows.0.active", true)
		c.do("type", with{"text": greeting})
		c.do("click", with{"target": c.element("menu", "File")})
		c.do("click", with{"target": c.element("menu item", "Save")})
		s.eventually("the editor to save", func() bool { return s.read("note.txt") == greeting })

		// More characters than the keyboard has spare keys, in any case and with caps lock on.
		characters := []rune("ÜüÉé ẞ Ωω Жж שלום e\u0301 👨\u200d👩\u200d👧 ~`|\\\"<>\ttab\nline ")
		for r := range rune(300) {
			characters = append(characters, '一'+r)
		}
		text := string(characters)
		page := c.element("text", "")
		c.do("select_text", with{"target": page})
		c.do("key", with{"chord": "capslock"})
		c.do("type", with{"text": text, "target": page})
		c.do("key", with{"chord": "capslock"})
		c.do("get_value", with{"target": page}).is("value", text)

		// An item of a closed menu opens a dialog, whose own tree must then answer.
		saveAs := c.do("find_elements", with{"query": "Save As", "role": "menu item", "detail": "full"}).is("elements.0.states", []string{"hidden"})
		c.do("perform_action", with{"target": with{"index": saveAs.get("elements.0.index")}})
		c.do("set_value", with{"target": c.element("text", "note.txt"), "value": "copy.txt"})
		c.call("focus", with{"target": page}).fails("window_not_active")
		c.do("key", with{"chord": "enter"})
		s.eventually("the editor to save a copy", func() bool { return s.read("copy.txt") == text })
		c.do("wait_for", with{"role": "file chooser", "state": "absent"})
		c.do("kill_app", with{"name": "editor"}).is("closed", true)
		c.do("list_windows", nil).is("windows", []with{})
	})
}

const formPage = `<!doctype html><meta charset=utf-8><title>Order</title>
<form action=/order>
<p><label>Name <input name=name></label> <label>Notes <textarea name=notes>old</textarea></label>
<p><label><input type=checkbox name=gift> Gift</label> <label>Size <select name=size><option>Small<option>Large</select></label>
<input type=hidden name=did id=did><script>note = what => { if (!did.value.includes(what)) document.title = did.value += what }</script>
<div style="position:absolute;left:611px;top:333px;width:12px;height:12px;background:#f0f" onclick="note('hit'+event.detail)"></div>
<div style="position:absolute;left:100px;top:300px;width:60px;height:60px;background:#0f0" draggable=true></div>
<div style="position:absolute;left:300px;top:400px;width:60px;height:60px;background:#00f" ondragover="return false" ondrop="note('drop');return false"></div>
<div style="height:3000px" onwheel="note('wheel')"></div>
<div style="height:60px;overflow:auto"><p style="height:45px;margin:0"></p><button type=button style="height:40px" onclick="note('clipped')">Clipped</button></div>
<p style="font:16px/40px monospace;width:20ch">Some words before <a href="#" onclick="note('link');return false">a<br>b</a>
<p><button>Send</button><p style="height:1000px"></form>
<button style="position:fixed;left:0;bottom:0;width:100%;height:150px" onclick="note('banner')">Accept all</button>
<button style="position:fixed;left:50px;bottom:50px;z-index:-1">Buried</button>`

const formServer = `import http.server, os
class H(http.server.SimpleHTTPRequestHandler):
    def do_GET(s):
        if s.path.startswith("/order"):
            open("order", "w").write(s.path.split("?")[1]); s.path = "/thanks.html"
        super().do_GET()
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), H)
if os.fork(): os._exit(0)
server.serve_forever()`

func TestDesktopFillsInAFormInTheBrowser(t *testing.T) {
	at(t, []place{onThisHost[0], inDocker}, func(s *site) {
		s.write("index.html", formPage)
		s.write("thanks.html", "<h1>Thank you</h1>")
		s.write("serve.py", formServer)
		c := s.atDesktop()
		c.shell("python3 serve.py >/dev/null 2>&1").is("exit_code", 0)
		c.do("open_application", with{"name": "browser", "url": "http://localhost:8000/"})
		name := c.element("entry", "Name")
		c.do("type", with{"target": name, "text": greeting})
		c.do("set_value", with{"target": c.element("entry", "Notes"), "value": "Съешь же ещё этих мягких\nфранцузских булок"})
		c.do("click", with{"target": c.element("check box", "Gift")})
		size := c.element("combo box", "Small")
		c.call("set_value", with{"target": size, "value": "Huge"}).fails("bad_args", "Large")
		c.do("set_value", with{"target": size, "value": "Large"})
		c.element("combo box", "Large")

		// A model finds things by their pixels, in a picture of half the size and in an enlarged part of that.
		var small image.Image
		var mark image.Rectangle
		s.eventually("the page to be drawn", func() bool {
			small = c.do("screenshot", with{"max_dimension": 640}).is("width", 640).is("height", 400).picture()
			mark = patchOf(small, color.RGBA{255, 0, 255, 255})
			return !mark.Empty()
		})
		c.do("click", with{"target": middleOf(mark)})
		// A browser that is starved of time can miss a gesture, as it would a user's.
		repeat := func(noted, tool string, arguments with) {
			s.eventually("the page to note "+noted, func() bool {
				c.do(tool, arguments)
				return !c.call("wait_for", with{"role": "document web", "query": noted, "timeout_seconds": 3}).IsError
			})
		}
		repeat("drop", "left_click_drag", with{"from_target": middleOf(patchOf(small, color.RGBA{0, 255, 0, 255})), "to": middleOf(patchOf(small, color.RGBA{0, 0, 255, 255}))})
		large := c.do("zoom", with{"region": with{"x": mark.Min.X - 70, "y": mark.Min.Y - 10, "width": 100, "height": 50}}).is("width", 1280).picture()
		if mark = patchOf(large, color.RGBA{255, 0, 255, 255}); mark.Dx() < 50 {
			s.Fatalf("the mark is not enlarged: %v", mark)
		}
		repeat("hit2", "click", with{"target": middleOf(mark), "clicks": 2})
		c.do("scroll", with{"target": with{"x": 5, "y": 5}, "direction": "down"})

		// These are far below, and their middles show something else.
		c.call("click", with{"target": c.element("button", "Buried")}).fails("action_failed", "Accept all")
		c.do("click", with{"target": c.element("button", "Clipped")})
		c.do("click", with{"target": c.element("link", "b")})
		c.do("click", with{"target": c.element("button", "Send")})
		c.element("heading", "Thank you")
		got, err := url.ParseQuery(s.read("order"))
		want := url.Values{"name": {greeting}, "notes": {"Съешь же ещё этих мягких\r\nфранцузских булок"}, "gift": {"on"}, "size": {"Large"}, "did": {"hit1drophit2wheelclippedlink"}}
		if err != nil || got.Encode() != want.Encode() {
			s.Fatalf("want the order %v, got %v", want, got)
		}
		c.call("click", with{"target": name}).fails("element_stale")
	})
}

func TestDesktopWindowsClipboardBatchesAndPrograms(t *testing.T) {
	at(t, localNamespace, func(s *site) {
		c := s.atDesktop()
		s.in("mousepad >/dev/null 2>&1 &").ok()
		page := c.element("text", "")
		editor := c.do("list_windows", with{"app_ref": with{"name": "Untitled"}}).is("windows.0.app", "Mousepad")
		frame := with{"x": 700, "y": 30, "width": 500, "height": 400}
		c.do("set_window_frame", with{"window_id": editor.get("windows.0.window_id"), "frame": frame}).is("windows.0.frame", frame)
		c.do("screenshot", with{"app_ref": with{"pid": editor.get("windows.0.pid")}, "path": "shots/editor.png"}).is("region", frame)
		if size := s.decodePNG([]byte(s.read("shots/editor.png"))).Bounds().Size(); size != image.Pt(500, 400) {
			s.Fatal(size)
		}
		c.do("pointer", with{"action": "move", "target": with{"x": 10, "y": 20}})
		s.wantPointerAt("x:710 y:50")
		c.do("cursor_position", nil).is("x", 710).is("y", 50)

		c.do("open_application", with{"name": "terminal", "activate": false}).is("windows.0.active", false)
		c.call("click", with{"target": with{"x": 10, "y": 20}}).fails("no_raster")
		c.do("open_application", with{"name": "/usr/bin/lxterminal"}).is("windows.0.active", true)
		c.do("type", with{"text": "echo 世$((6*7)) | tee typed", "press_enter": true})
		c.element("terminal", "世42")
		c.do("list_windows", nil).is("windows.1.app", "Mousepad").is("windows.2", nil)

		// The element has moved, and its window is behind.
		before := c.do("get_app_state", with{"app_ref": with{"name": "editor"}, "limit": 2}).is("elements.0.role", "application").is("next_offset", 2)
		long := strings.Repeat("ü", 300_000)
		c.do("clipboard", with{"action": "write", "text": greeting})
		c.do("run_actions", with{"steps": []with{
			{"tool": "click", "arguments": with{"target": page}},
			{"tool": "key", "arguments": with{"chord": "ctrl+v", "repeat": 2}},
			{"tool": "wait_for", "arguments": with{"query": greeting + greeting}},
			{"tool": "select_text", "arguments": with{"target": page, "range": with{"start": 7, "end": 11}}},
			{"tool": "key", "arguments": with{"chord": "Ctrl+C"}},
			{"tool": "clipboard", "arguments": with{"action": "read"}},
			{"tool": "screenshot"},
		}}).is("results.5.text", "世界 🙂").picture()
		c.do("get_app_state", with{"app_ref": with{"name": "editor"}, "since": before.get("state_id")}).is("total", 2).is("elements.1.index", page["index"])
		c.program(`await tools.clipboard({action: "write", text: "ü".repeat(300000)});
			return [(await tools.clipboard({action: "read"})).text.length, (await api.describe("tools.click")).includes("raster_id")]`).ok().says("300000", "true")
		if read := c.do("clipboard", with{"action": "read"}); !strings.HasPrefix(long, read.string("text")) {
			s.Fatal("the clipboard has changed")
		} else {
			read.notes("of 600000 bytes")
		}

		typing := with{"tool": "type", "arguments": with{"text": "never"}}
		c.call("run_actions", with{"steps": []with{typing, {"tool": "exec"}}}).fails("bad_args", "nothing was done", "step 2")
		c.call("run_actions", with{"steps": []with{typing, {"tool": "key", "arguments": with{"chord": "nokey"}}}}).fails("bad_args", "nothing was done")
		c.call("run_actions", with{"steps": []with{typing, {"tool": "click", "arguments": with{"target": with{"x": 1}}}}}).fails("bad_target", "step 2")
		c.call("run_actions", with{"steps": []with{{"tool": "cursor_position"}, {"tool": "focus", "arguments": with{"target": with{"index": 999}}}, typing}}).
			fails("unknown_element", "step 2 of 3").is("results.0.ok", true).is("results.2", nil)
		c.do("get_value", with{"target": page}).is("value", greeting+greeting)

		c.do("kill_app", with{"name": "mousepad"}).is("closed", false).says("Save Changes")
		c.do("kill_app", with{"pid": editor.get("windows.0.pid"), "force": true}).is("closed", true)
		c.call("kill_app", with{"name": "mousepad"}).fails("app_not_found", "Lxterminal")
		c.call("open_application", with{"name": "absent"}).fails("app_not_found", "mousepad")
		c.call("open_application", with{"name": "cat", "url": "absent"}).fails("action_failed", "No such file")
		c.call("open_application", with{"name": "browser", "url": "--remote-debugging-port=1"}).fails("bad_args")
		s.sh("berth audit >&2").says("run_actions", "select_text")
		s.sh("berth undo --on dev && test ! -e typed").ok()
	})
}
