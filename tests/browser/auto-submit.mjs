// A filled form submits itself, and ends on the application's own page.
import { settings, signIn, withBrowser } from "./chromium.mjs";

await withBrowser(async (context) => {
  const page = await context.newPage();
  await page.goto(settings.url);
  await signIn(page, "ada", settings.password);
  await page.getByText("Hello ada").waitFor();
});
