// One login opens Django's admin and DokuWiki, and no byte that the browser receives holds either password.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import zlib from "node:zlib";
import { screenshot, settings, signIn, withBrowser } from "./chromium.mjs";

const { port, password, djangoPassword } = settings;
const [shop, wiki, idp] = ["shop.localhost", "wiki.localhost", "login.test"].map((host) => `http://${host}:${port}`);

// A proxy sees all that the browser does, even redirects and the pages that are left at once.
const received = [];
const recorder = http.createServer((request, response) => {
  const url = new URL(request.url);
  if (url.port !== String(port)) return response.destroy();
  const { method, headers } = request;
  const onward = http.request({ host: "127.0.0.1", port, method, headers, path: url.pathname + url.search });
  onward.on("error", () => response.destroy());
  onward.on("response", async (answer) => {
    const body = Buffer.concat(await answer.toArray());
    const decode = { gzip: zlib.gunzipSync, br: zlib.brotliDecompressSync }[answer.headers["content-encoding"]];
    received.push(`${answer.rawHeaders.join("\n")}\n${decode ? decode(body) : body}`);
    response.writeHead(answer.statusCode, answer.rawHeaders).end(body);
  });
  request.pipe(onward);
});
await once(recorder.listen(0, "127.0.0.1"), "listening");

async function pictures(page, name) {
  for (const [colorScheme, width] of [["dark", 375], ["light", 1280]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 720 });
    await screenshot(page, `${name}-${colorScheme}`);
  }
}

async function enter(page, secret) {
  await page.getByLabel("User name").fill("admin");
  await page.getByLabel("Password").fill(secret);
  await page.getByRole("button", { name: "Save and continue" }).click();
}

const args = [`--proxy-server=127.0.0.1:${recorder.address().port}`, "--proxy-bypass-list=<-loopback>"];
await withBrowser(async (context) => {
  const page = await context.newPage();
  await page.goto(`${wiki}/wiki/doku.php?id=start`);
  await signIn(page, "ada", password);
  await page.getByText("Only for members.").waitFor();
  await page.getByText("Ada Lovelace").waitFor();
  await screenshot(page, "dokuwiki");

  await page.goto(`${shop}/admin/auth/user/`);
  await pictures(page, "ask");
  await enter(page, "a mistake");
  await page.getByRole("alert").getByText("It did not accept your sign-in.").waitFor();
  await pictures(page, "ask-again");
  await enter(page, djangoPassword);
  await page.getByRole("heading", { name: "Select user to change" }).waitFor();

  await page.goto(`${idp}/account`);
  await page.getByText("Saved on").waitFor();
  await pictures(page, "account");

  const theirs = async () => (await context.cookies()).map(({ name }) => name).filter((name) => /^(sessionid|DW|DokuWiki)/.test(name));
  assert.equal((await theirs()).length, 3);
  await page.goto(`${idp}/logout`);
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByRole("heading", { name: "You are signed out" }).waitFor();
  assert.deepEqual(await theirs(), []);
}, { args });
recorder.close();

const everything = received.join("\n");
assert.match(everything, /name="p"[^>]* value="portcullis-/);
assert.match(everything, /name="password"[^>]* value="portcullis-/);
// The parts of each password that no escaping would change.
for (const part of [/correct.{1,6}horse/, /Dj.{1,6}ngo.{1,6}s.{1,16}p.{1,8}ssword/]) assert.doesNotMatch(everything, part);
