// Visits each page in light, dark and on a phone, and prints a line for each that passes.
import assert from "node:assert/strict";
import axe from "axe-core";
import { screenshot, settings, signIn, withBrowser } from "./chromium.mjs";

const { idp, wiki, password } = settings;
const LOOKS = [
  ["light", "light", { width: 1100, height: 720 }],
  ["dark", "dark", { width: 1100, height: 720 }],
  ["phone", "light", { width: 320, height: 640 }],
];

await withBrowser(async (context) => {
  const page = await context.newPage();
  const violations = [];
  page.on("console", (message) => message.text().includes("Content Security Policy") && violations.push(message.text()));

  async function inspect(name) {
    assert.deepEqual(violations, [], name);
    await page.evaluate(axe.source);
    for (const [look, colorScheme, size] of LOOKS) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize(size);
      const found = await page.evaluate(() => window.axe.run({ preload: false }));
      assert.deepEqual(found.violations.map((violation) => violation.id), [], `${name}, ${look}`);
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= window.innerWidth), `${name} fits`);
      await screenshot(page, `${name}-${look}`);
      console.log(name, look);
    }
    violations.length = 0;
  }

  await page.goto(`${wiki}/`);
  await inspect("login");
  await signIn(page, "ada", "not the password");
  await inspect("login-wrong");
  await signIn(page, "ada", password);
  await page.goto(`${wiki}/admin/`);
  await inspect("denied");
  await page.getByRole("link", { name: "Your applications" }).click();
  await page.waitForURL(`${idp}/`);
  assert.deepEqual(await page.locator(".tiles strong").allTextContents(), ["Reports", "Wiki"]);
  await inspect("portal");
  await page.getByRole("link", { name: "Sign out" }).click();
  await page.waitForURL(`${idp}/logout`);
  await inspect("logout");
  await page.getByRole("button", { name: "Sign out" }).press("Enter");
  await page.getByRole("link", { name: "Sign in again" }).waitFor();
  await inspect("signed-out");
  await page.goto(`${idp}/`);
  await signIn(page, "eve", password);
  await inspect("portal-empty");
});
