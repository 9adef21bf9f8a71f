// A day at work: restored tabs, one sign-in, a second domain, a refusal, a sign-out, and a directory that goes away.
import assert from "node:assert/strict";
import { screenshot, settings, signIn, withBrowser } from "./chromium.mjs";

const { idp, wiki, reports, password, slapd } = settings;
const name = "user77777";
const heading = (page) => page.locator("h1").textContent();

await withBrowser(async (context) => {
  const addresses = Array.from({ length: 10 }, (_, number) => `${wiki}/page/${number}?q=a%20b#section-${number}`);
  const tabs = await Promise.all(addresses.map(() => context.newPage()));
  await Promise.all(tabs.map((tab, number) => tab.goto(addresses[number])));
  const [first, ...others] = tabs;
  assert.equal(await first.getByLabel("User name").getAttribute("autocomplete"), "username");
  assert.equal(await first.getByLabel("Password").getAttribute("autocomplete"), "current-password");

  await signIn(first, name, "a slip of the hand");
  assert.match(await first.getByRole("alert").textContent(), /name or the password is wrong/);
  await signIn(first, name, password);
  for (const tab of others) {
    // What the browser tells a tab that is brought to the front.
    await Promise.all([tab.waitForNavigation(), tab.evaluate(() => document.dispatchEvent(new Event("visibilitychange")))]);
  }
  assert.deepEqual(tabs.map((tab) => tab.url()), addresses);
  assert.equal(await heading(others[8]), `Hello ${name}`);
  await Promise.all(others.map((tab) => tab.close()));

  await first.goto(`${reports}/`);
  assert.equal(await heading(first), `Hello ${name}`);
  assert.equal((await first.goto(`${wiki}/admin/`)).status(), 403);

  await first.goto(`${reports}/figures`);
  await first.goto(`${wiki}/.portcullis/logout`);
  await first.getByRole("button", { name: "Sign out" }).click();
  await first.waitForURL(`${idp}/logout`);
  assert.equal(await heading(first), "You are signed out");

  // Back, twice: past the logout form, to where the reports were.
  await first.evaluate(() => history.go(-2));
  await first.getByLabel("Password").waitFor();
  await first.goto(`${wiki}/`);
  await signIn(first, name, password);

  process.kill(slapd, "SIGKILL");
  await first.goto(`${reports}/`);
  assert.equal(await heading(first), `Hello ${name}`);

  const colleague = await (await context.browser().newContext({ ignoreHTTPSErrors: true })).newPage();
  await colleague.goto(`${wiki}/`);
  const answer = colleague.waitForResponse((response) => response.request().method() === "POST");
  await signIn(colleague, "user1", password);
  assert.equal((await answer).status(), 503);
  assert.match(await colleague.getByRole("alert").textContent(), /cannot be checked right now/);
  await screenshot(colleague, "login-unavailable");
});
