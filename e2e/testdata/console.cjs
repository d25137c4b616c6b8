// The console, in Chromium. The server has the machines "gui", with a desktop, and "off", which is stopped.
const assert = require("node:assert/strict");
const { after, before, test } = require("node:test");
const { Sandbox } = require("e2b");
const puppeteer = require("puppeteer-core");

const { E2B_API_URL: url, E2B_API_KEY: key } = process.env;
const html = `<img src=x onerror="window.ran=1"><script>window.ran=1</script>`;

let browser, page, box;
const faults = [];
const text = (selector) => page.$eval(selector, (element) => element.textContent);
const shows = (selector, part) => page.waitForFunction((where, what) =>
  [...document.querySelectorAll(where)].some((element) => element.checkVisibility() && element.textContent.includes(what)), { polling: 50 }, selector, part)
  .catch(async () => assert.fail(`no ${selector} has ${JSON.stringify(part)} in: ${await page.$eval("body", (body) => body.innerText)}`));
const press = async (...keys) => {
  for (const one of keys) await page.keyboard.press(one);
};
const activate = async (label) => {
  await shows("button", label);
  await (await page.evaluateHandle((want) => [...document.querySelectorAll("button")].findLast((b) => b.checkVisibility() && b.textContent === want), label)).press("Enter");
};
const choose = async (name) => {
  await shows("#machines a", name);
  await press("/");
  await page.keyboard.type(name);
  await press("Enter");
  await shows("#about h1", name);
  await page.$eval("#filter", (filter) => filter.dispatchEvent(new Event("input", { bubbles: (filter.value = "") })));
};

before(async () => {
  browser = await puppeteer.launch({
    executablePath: process.env.CHROMIUM, pipe: true, timeout: 120_000,
    args: ["--no-sandbox", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE *.localhost"],
  });
  page = await browser.newPage();
  page.setDefaultTimeout(90_000);
  await page.setViewport({ width: 1100, height: 700 });
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => /^data:/.test(request.url()) || request.url().startsWith(url) || faults.push(`loads ${request.url()}`));
});
after(() => browser.close());

test("it asks for the key, and keeps that out of the address", async () => {
  await page.goto(url);
  await shows("#login", "Paste the key");
  await page.keyboard.type("wrong\n");
  await shows("#login-problem", "not this server's key");
  await page.goto(`${url}/#key=${key}`);
  await shows("#tally", "1 of 2 running");
  assert.ok(!page.url().includes(key));
});

test("commands appear as they happen, and all that an agent wrote is text", async () => {
  box = await Sandbox.create({ metadata: { task: html }, envs: { HTML: html } });
  await choose(box.sandboxId);
  await shows("#about", "enforced");
  await shows("#panel", "No commands yet");
  const command = await box.commands.run(`echo "$HTML"; read a; printf 'old\\r\\033[31mred\\033[0m\\033]8;;http://evil.test\\a a\\342\\200\\256b\\n'; exit 3 # ${html}`,
    { background: true, stdin: true, timeoutMs: 0 });
  await shows(".command .output", html);
  assert.equal(await text(".command .status"), "running");
  await command.sendStdin("\n");
  await shows(".command .status", "exit 3");
  assert.deepEqual([await text(".output div:last-child"), await text(".output .colour1")], ["red a\\u{202e}b", "red"]);
  for (const place of [".command .line", "#about", "#machines"]) assert.ok((await text(place)).includes(html), place);

  await box.commands.run("printf '\\033]0;'; echo unhidden; printf '\\033]also this'");
  await shows(".command:last-child .output", "unhidden");
  await shows(".command:last-child .output", "also this");

  await box.commands.run("seq 200000");
  await shows(".command:last-child .output", "200000");
  await page.reload();
  await shows(".command:last-child .output", "200000");
  assert.ok(await page.$$eval(".output div", (lines) => lines.length) < 2100);
});

test("what was blocked is listed, with the cure", async () => {
  await box.commands.run("curl -s http://denied.test; curl -s http://denied.test; touch /etc/x").catch(() => {});
  await press("2");
  await shows(".blocked", "denied.test:80");
  await shows(".blocked", "2 times");
  await shows(".blocked .copyable", `berth allow ${box.sandboxId} denied.test`);
  await shows(".blocked", "Read-only file system");
  assert.equal(await text("#blocked-count"), "2");
});

test("the diff follows the files, and is undone", async () => {
  await box.files.write("kept", "one\n");
  await press("3");
  await shows("#panel", "kept");
  await activate("Save a checkpoint");
  await shows("#panel", "Nothing has changed");
  const name = '<b onmouseover="window.ran=1">é';
  await box.files.write([{ path: "kept", data: `${html}\n` }, { path: name, data: "diff --git a/x b/x\n" }]);
  await shows(".sum", "2 changes");
  assert.deepEqual(await page.$$eval(".file .line, .patch .plus, .patch .minus", (all) => all.map((one) => one.textContent)),
    [name, "+diff --git a/x b/x", "kept", "-one", `+${html}`]);
  await activate("Undo");
  await press("Escape");
  assert.equal(await box.files.exists(name), true);
  await activate("Undo");
  await shows("#confirm", "2 changes");
  await press("Tab", "Enter");
  await shows("#toast", "Took back 2 changes");
  await shows("#panel", "Nothing has changed");
  assert.equal(await text(":focus"), "Undo");
  assert.deepEqual([await box.files.read("kept"), await box.files.exists(name)], ["one\n", false]);
  assert.deepEqual(await page.evaluate(() => [window.ran, document.querySelectorAll("#app :is(script, b, img[src=x])").length]), [null, 0]);
});

test("a desktop is live", async () => {
  await press("4");
  await shows("#panel", "has no desktop");
  await choose("gui");
  const picture = await page.waitForSelector(".screen img");
  await page.waitForFunction((image) => image.naturalWidth === 640, {}, picture);
  const first = await picture.evaluate((image) => image.src);
  console.log("show a window");
  await page.waitForFunction((image, old) => image.src !== old, { polling: 50 }, picture, first);
});

test("a stopped machine stays so until it is resumed, and one that is gone says so", async () => {
  await press("1", "k");
  await shows("#panel", "This machine is stopped");
  await activate("Resume");
  await shows("#about", "running");
  await press("k");
  await shows("#about h1", box.sandboxId);
  await shows(".command .output", "200000");
  await box.kill();
  await shows(".banner", "This machine is gone");
  await shows(".command .output", "200000");
  await page.reload();
  await shows("#welcome", "That machine is gone");
});

test("a new sandbox is followed, and has its own changes in a directory that it shares", async () => {
  const first = await Sandbox.create("project");
  await shows("#about h1", first.sandboxId);
  await first.files.write("by the first", "text");
  const second = await Sandbox.create("project");
  await press("3");
  await shows(".file .line", "by the first");
  await Promise.all([first.kill(), second.kill()]);
});

test("it is light or dark", async () => {
  const isDark = () => page.$eval("body", (body) => Number(getComputedStyle(body).backgroundColor.match(/\d+/)[0]) < 100);
  await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: "dark" }]);
  assert.equal(await isDark(), true);
  await press("t");
  await page.reload();
  assert.equal(await isDark(), false);
});

test("it says when there are no machines, or no server", async () => {
  console.log("remove the machines");
  await page.goto(url);
  await shows("#welcome", "No machines yet");
  console.log("end the server");
  await shows("#offline", "does not answer");
  assert.deepEqual(faults, []);
});
