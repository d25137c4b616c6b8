// Every call that berth serves, made by E2B's own SDK. The variables name the server.
const assert = require("node:assert/strict");
const { randomBytes } = require("node:crypto");
const http = require("node:http");
const { after, before, test } = require("node:test");
const { CommandExitError, FileNotFoundError, Sandbox, SandboxNotFoundError, TimeoutError } = require("e2b");

const template = process.env.TEMPLATE;
const hasHomeUser = process.env.HAS_HOME_USER === "true";
const create = (options) => Sandbox.create(template, options);

/** Collects text, for a test to wait until some has come. */
function listener() {
  let text = "";
  let wake = () => {};
  const take = (more) => {
    text += typeof more === "string" ? more : Buffer.from(more).toString();
    wake();
  };
  const until = async (pattern) => {
    while (!pattern.test(text)) await new Promise((resolve) => (wake = resolve));
    return text.match(pattern);
  };
  return { take, until, text: () => text };
}

async function eventually(done) {
  while (!(await done())) await new Promise((resolve) => setTimeout(resolve, 50));
}

/** Asks for a page by a host's name, with no resolver. */
function visit(host, headers = {}, path = "/") {
  return new Promise((resolve, reject) => {
    http.get(process.env.E2B_API_URL + path, { agent: false, headers: { host, ...headers } }, async (response) => {
      resolve({ status: response.statusCode, text: Buffer.concat(await response.toArray()).toString() });
    }).on("error", reject);
  });
}

/** Starts a server that answers with the request, and returns its port. */
async function echoServer(sandbox) {
  const said = listener();
  await sandbox.files.write("echo.pl", `use IO::Socket::INET; $| = 1;
    my $server = IO::Socket::INET->new(Listen => 5, LocalAddr => "127.0.0.1") or die; print "port ", $server->sockport, "\\n";
    while (my $c = $server->accept) {
      my $request = ""; while (<$c>) { last if /^\\r$/; $request .= $_ }
      if ($request =~ /^Upgrade: echo/m) { print $c "HTTP/1.1 101 OK\\r\\nConnection: Upgrade\\r\\nUpgrade: echo\\r\\n\\r\\n"; print $c scalar <$c> }
      else { print $c "HTTP/1.0 200 OK\\r\\n\\r\\n$request" }
    }`);
  const server = await sandbox.commands.run("perl echo.pl", { background: true, onStdout: said.take });
  const [, port] = await said.until(/port (\d+)\n/);
  await server.disconnect();
  return Number(port);
}

let box, home;
const run = async (command, options) => (await box.commands.run(command, options)).stdout;

before(async () => {
  box = await create({ envs: { GREETING: "a b\n$c" }, metadata: { "who & what": "ü=%20" } });
  home = (await run("pwd")).trim();
});
after(() => box.kill());

test("a sandbox starts in an empty home", async () => {
  assert.equal(home === "/home/user", hasHomeUser);
  assert.equal(await run('ls -A; echo "$HOME"; printf %s "$GREETING"'), `${home}\na b\n$c`);
  const info = await box.getInfo();
  assert.deepEqual([info.sandboxId, info.templateId, info.state, info.metadata], [box.sandboxId, template, "running", { "who & what": "ü=%20" }]);
  assert.ok(Math.abs(info.endAt - Date.now() - 300_000) < 60_000);
  assert.equal(await box.isRunning(), true);
});

test("a command has its streams, its code, a directory and variables", async () => {
  const failure = await box.commands.run("echo out; echo err >&2; exit 7").catch((error) => error);
  assert.ok(failure instanceof CommandExitError);
  assert.deepEqual([failure.exitCode, failure.stdout, failure.stderr, failure.error], [7, "out\n", "err\n", "exit status 7"]);
  await box.files.makeDir("sub");
  assert.equal(await run("pwd; echo $A; cat", { cwd: "/home/user/sub", envs: { A: "x'y" } }), `${home}/sub\nx'y\n`);
  await assert.rejects(run("true", { cwd: "missing" }), /cannot enter/);
  await assert.rejects(run("true", { user: "root" }), /only the user "user"/);
  assert.equal(await run("sleep 300 & echo left"), "left\n");
  assert.equal(await run("exec > >(cat) 2>&1; echo through a helper"), "through a helper\n");
  await run("(yes & sleep 2; kill $!) & true");
});

test("much output comes whole, to a slow reader too", async () => {
  const want = Array.from({ length: 300_000 }, (_, i) => `${i + 1}é\n`).join("");
  let slow = true;
  const got = await run("seq -f %.0fé 300000", { onStdout: () => slow && new Promise((resolve) => setTimeout(resolve, 300, (slow = false))) });
  assert.ok(got === want, `got ${got.length} of ${want.length} characters`);
});

test("a command is killed at its timeout", async () => {
  const command = await box.commands.run("sleep 300", { background: true, timeoutMs: 3000 });
  await assert.rejects(command.wait(), TimeoutError);
  await eventually(async () => !(await box.commands.list()).some(({ pid }) => pid === command.pid));
});

test("a background command takes input, and is killed", async () => {
  const said = listener();
  const cat = await box.commands.run("echo $$; wc -c", { background: true, stdin: true, onStdout: said.take });
  assert.equal(Number((await said.until(/\d+\n/))[0]), cat.pid);
  await cat.sendStdin("x".repeat(2_000_000));
  await box.commands.sendStdin(cat.pid, "yz");
  await cat.closeStdin();
  assert.equal((await cat.wait()).stdout, `${cat.pid}\n2000002\n`);

  const sleeper = await box.commands.run("sleep 300", { background: true, envs: { A: "b" } });
  assert.deepEqual(await box.commands.list(), [{ pid: sleeper.pid, cmd: "/bin/bash", args: ["-l", "-c", "sleep 300"], envs: (await box.commands.list())[0].envs, cwd: home }]);
  await assert.rejects(sleeper.sendStdin("x"), /without stdin/);
  assert.equal(await sleeper.kill(), true);
  await assert.rejects(sleeper.wait(), { exitCode: -1, error: "signal: killed" });
  assert.equal(await sleeper.kill(), false);
  assert.deepEqual(await box.commands.list(), []);
});

test("a command goes on without its stream, and any client reconnects", async () => {
  const command = await box.commands.run("read a; echo got $a; exit 3", { background: true, stdin: true });
  await command.disconnect();
  const other = await Sandbox.connect(box.sandboxId);
  const streams = [await other.commands.connect(command.pid), await box.commands.connect(command.pid)];
  await other.commands.sendStdin(command.pid, "it\n");
  for (const stream of streams) await assert.rejects(stream.wait(), { exitCode: 3, stdout: "got it\n" });
  await assert.rejects(box.commands.connect(99_999_999), /no process/);
});

test("a terminal has a size, and is reconnected to", async () => {
  const first = listener();
  const terminal = await box.pty.create({ cols: 100, rows: 30, onData: first.take });
  const type = (text) => box.pty.sendInput(terminal.pid, Buffer.from(text));
  await type("stty size\n");
  await first.until(/30 100/);
  await terminal.disconnect();
  const second = listener();
  const again = await box.pty.connect(terminal.pid, { onData: second.take });
  await box.pty.resize(terminal.pid, { cols: 55, rows: 11 });
  await type("stty size; exit 0\n");
  assert.equal((await again.wait()).exitCode, 0);
  assert.match(second.text(), /11 55/);
  const killed = await box.pty.create({ cols: 80, rows: 24, onData() {} });
  assert.equal(await box.pty.kill(killed.pid), true);
});

test("files are written in each way, and read in each", async () => {
  const odd = 'a dir/ü "q" %41;.txt';
  assert.equal((await box.files.write("/home/user/deep/er/a.txt", "héllo")).path, `${home}/deep/er/a.txt`);
  assert.deepEqual((await box.files.write([{ path: odd, data: "odd" }, { path: "~/empty", data: "" }])).map(({ path }) => path), [`${home}/${odd}`, `${home}/empty`]);
  assert.deepEqual([await run("cat deep/er/a.txt"), await box.files.read(odd), await box.files.read("empty")], ["héllo", "odd", ""]);
  const slanted = ["last\\", "a\\(b).txt"];
  await box.files.write(slanted.map((path) => ({ path, data: path })));
  assert.deepEqual(await Promise.all(slanted.map((path) => box.files.read(path))), slanted);
  assert.match(await box.files.read("/sys/devices/system/cpu/online"), /^0.*\n$/);
  const large = randomBytes(5 << 20);
  await run("touch large && chmod 750 large");
  for (const [data, options] of [[new Blob([large]), {}], [new Blob([large]).stream(), {}], [new Blob([large]), { gzip: true }]]) {
    await run(": >large");
    await box.files.write("large", data, options);
    assert.ok(large.equals(await box.files.read("large", { format: "bytes" })));
  }
  assert.ok(large.equals(Buffer.concat(await require("node:stream").Readable.fromWeb(await box.files.read("large", { format: "stream" })).toArray())));
  assert.equal(await run("stat -c %a large; ls -A | grep -c berth; true"), "750\n0\n");
  await assert.rejects(box.files.read("missing"), FileNotFoundError);
  await assert.rejects(box.files.read("deep"), /is a directory/);
  await assert.rejects(box.files.write("deep", "x"), /is a directory/i);
});

test("files are listed, described, moved and removed", async () => {
  assert.deepEqual([await box.files.makeDir("tree/a"), await box.files.makeDir("tree/a")], [true, false]);
  await run("printf abc >tree/a/f; chmod 640 tree/a/f; ln -s a tree/link; ln -s nowhere tree/loose");
  const list = async (depth) => (await box.files.list("tree", { depth })).map(({ path, type }) => `${path.slice(home.length)} ${type}`);
  assert.deepEqual(await list(1), ["/tree/a dir", "/tree/link dir", "/tree/loose symlink"]);
  assert.deepEqual(await list(2), ["/tree/a dir", "/tree/a/f file", "/tree/link dir", "/tree/loose symlink"]);
  const { size, mode, permissions, modifiedTime } = await box.files.getInfo("tree/a/f");
  assert.deepEqual([size, mode, permissions, Math.abs(modifiedTime - Date.now()) < 600_000], [3, 0o640, "-rw-r-----", true]);
  assert.equal((await box.files.getInfo("tree/link")).symlinkTarget, "a");
  assert.equal((await box.files.rename("tree/a/f", "tree/new/g")).name, "g");
  const temporary = `${(await run("mktemp -d")).trim()}/g`;
  await box.files.rename("tree/new/g", temporary);
  assert.deepEqual([await box.files.exists("tree/a/f"), await box.files.read(temporary)], [false, "abc"]);
  await box.files.remove("tree");
  await box.files.remove("tree");
  assert.deepEqual([await box.files.exists("tree"), await box.files.exists(`${temporary}/below`)], [false, false]);
  await assert.rejects(box.files.list("tree"), FileNotFoundError);
});

test("a signed URL needs no header", async () => {
  const form = new FormData();
  form.append("file", new Blob(["<script>alert(1)</script>"]), "ignored");
  assert.equal((await fetch(await box.uploadUrl("page.html"), { method: "POST", body: form })).status, 200);
  const url = await box.downloadUrl("page.html", { useSignatureExpiration: 600 });
  const response = await fetch(url);
  assert.deepEqual([await response.text(), response.headers.get("content-type")], ["<script>alert(1)</script>", "application/octet-stream"]);
  assert.match(response.headers.get("content-disposition"), /^attachment/);
  for (const [wrong, init] of [[url.replace("page.html", "large")], [url, { method: "POST", body: "x" }], [await box.downloadUrl("page.html", { useSignatureExpiration: -5 })]]) {
    assert.equal((await fetch(wrong, init)).status, 401);
  }
});

test("a watch tells of each kind of change, and of new directories", async () => {
  await box.files.makeDir("watched/old");
  const [flat, deep, ended] = [listener(), listener(), listener()];
  const stopped = await box.files.watchDir("watched", ({ type, name }) => flat.take(`${type} ${name},`));
  await box.files.watchDir("watched", ({ type, name }) => deep.take(`${type} ${name},`), { recursive: true, onExit: (error) => ended.take(String(error)) });
  await run("cd watched; echo x >old/f; mkdir -p new/er; echo x >new/er/f; echo x >a; chmod 600 a; mv a b; rm b");
  await flat.until(/remove b/);
  assert.equal(flat.text(), "create new,create a,write a,chmod a,rename a,create b,remove b,");
  await deep.until(/create old\/f,write old\/f,.*create new\/er\/f,/);
  await stopped.stop();
  await box.files.remove("watched");
  await ended.until(/has been removed/);
  await assert.rejects(box.files.watchDir("missing", () => {}), FileNotFoundError);
  await assert.rejects(box.files.watchDir("large", () => {}), /not a directory/);
});

test("a port is reached by its host's name", async () => {
  const port = await echoServer(box);
  const host = box.getHost(port);
  assert.equal(host, `${port}-${box.sandboxId}.localhost:${new URL(process.env.E2B_API_URL).port}`);
  const { status, text } = await visit(host, { authorization: "Bearer its-own", "x-api-key": process.env.E2B_API_KEY, origin: "http://elsewhere.test" }, "/a%2Fb?q=1;2");
  assert.equal(status, 200);
  assert.match(text, new RegExp(`^GET /a%2Fb\\?q=1;2 HTTP/1.1\r\nHost: ${host}\r\n[^]*Authorization: Bearer its-own`));
  assert.ok(!text.includes(process.env.E2B_API_KEY));
  const socket = await new Promise((resolve) => http.get(process.env.E2B_API_URL, { headers: { host, connection: "Upgrade", upgrade: "echo" } })
    .on("upgrade", (_, upgraded) => resolve(upgraded)));
  socket.write("both ways\n");
  assert.equal(Buffer.concat(await socket.toArray()).toString(), "both ways\n");
  assert.match((await visit(box.getHost(1))).text, /port is not open/);
  assert.equal((await visit(host.replace(box.sandboxId, "enosuchsandbox"))).status, 502);
});

test("a sandbox is paused, resumed, listed, and killed", async () => {
  const other = await create({ metadata: { role: "other" }, network: { allowPublicTraffic: false, maskRequestHost: "localhost:${PORT}" } });
  const port = await echoServer(other);
  assert.equal((await visit(other.getHost(port))).status, 403);
  assert.match((await visit(other.getHost(port), { "e2b-traffic-access-token": other.trafficAccessToken })).text, new RegExp(`Host: localhost:${port}\r`));
  assert.equal((await visit(box.getHost(port))).status, 502);
  assert.equal(await other.files.exists("large"), false);

  await assert.rejects(other.pause({ keepMemory: true }), /keeps only its files/);
  assert.deepEqual([await other.pause(), await other.pause(), await other.isRunning(), (await other.getInfo()).state], [true, false, false, "paused"]);
  await assert.rejects(other.commands.run("true"));
  const ids = async (options) => {
    const [pages, found] = [Sandbox.list(options), []];
    while (pages.hasNext) found.push((await pages.nextItems()).map(({ sandboxId }) => sandboxId));
    return found;
  };
  assert.deepEqual(await ids({ limit: 1 }), [[other.sandboxId], [box.sandboxId]]);
  assert.deepEqual(await ids({ order: "asc" }), [[box.sandboxId, other.sandboxId]]);
  assert.deepEqual(await ids({ query: { state: ["paused"] } }), [[other.sandboxId]]);
  assert.deepEqual(await ids({ query: { metadata: { "who & what": "ü=%20" } } }), [[box.sandboxId]]);

  const resumed = await Sandbox.connect(other.sandboxId);
  assert.deepEqual([await resumed.files.exists("echo.pl"), await resumed.commands.list()], [true, []]);
  const cutShort = await resumed.commands.run("sleep 300", { background: true });
  assert.deepEqual([await resumed.kill(), await resumed.kill(), await resumed.isRunning()], [true, false, false]);
  await assert.rejects(cutShort.wait());
  await assert.rejects(Sandbox.connect(other.sandboxId), SandboxNotFoundError);
});

test("a timeout is moved, and then pauses or kills", async () => {
  const end = async () => ((await box.getInfo()).endAt - Date.now()) / 60_000;
  await box.setTimeout(60 * 60_000);
  await box.connect({ timeoutMs: 60_000 });
  assert.ok((await end()) > 55, "connect takes no time away");
  await box.setTimeout(10 * 60_000);
  assert.ok((await end()) <= 10);
  await assert.rejects(box.setTimeout(25 * 3600_000), /want 0 to 86400/);

  const napper = await create({ timeoutMs: 1000, lifecycle: { onTimeout: "pause", autoResume: true } });
  await eventually(async () => (await napper.getInfo()).state === "paused");
  await napper.connect({ timeoutMs: 300_000 });
  await napper.setTimeout(0);
  await napper.connect({ timeoutMs: 300_000 });
  await napper.pause();
  assert.equal((await napper.commands.run("echo awake")).stdout, "awake\n");
  await napper.kill();

  const waiting = await box.commands.run("sleep 300", { background: true });
  await box.setTimeout(1000);
  await assert.rejects(waiting.wait());
  await assert.rejects(box.getInfo(), SandboxNotFoundError);
});

test("what cannot be honoured is refused", async () => {
  for (const [options, reason] of [
    [{ allowInternetAccess: true }, /whole internet/],
    [{ network: { allowOut: ["example.test"], denyOut: ["0.0.0.0/0"] } }, /does not allow example.test/],
    [{ network: { denyOut: ["192.0.2.1"] } }, /cannot deny/],
    [{ network: { denyOut: ["::/0"] } }, /cannot deny/],
    [{ network: { egressProxy: { address: "proxy.test:1080" } } }, /network.egressProxy/],
    [{ volumeMounts: { "/data": "mine" } }, /volumeMounts/],
    [{ lifecycle: { onTimeout: { action: "pause", keepMemory: true } } }, /keeps only its files/],
    [{ envs: { "A=B": "c" } }, /name of a variable/],
  ]) await assert.rejects(create(options), reason);
  await assert.rejects(Sandbox.create("nope"), /no template "nope"; this server has base/);
  await assert.rejects(Sandbox.createSnapshot("any"), /berth does not serve/);
  await assert.rejects(Sandbox.create({ apiKey: "e2b_0000000000000000000000000000000000000000" }), /not this server's key/);
  assert.deepEqual(await Sandbox.list().nextItems(), []);
});
