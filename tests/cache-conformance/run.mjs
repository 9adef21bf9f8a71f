// Runs http-cache-tests through a gateway, and prints each test's kind and result as JSON.
// The suite's own server listens on every interface and writes a pid file, so its handlers are served from here.
import { once } from "node:events";
import http from "node:http";

import { getResults, runTests } from "http-cache-tests/client/runner.mjs";
import handleConfig from "http-cache-tests/server/handle-config.mjs";
import handleState from "http-cache-tests/server/handle-state.mjs";
import handleTest from "http-cache-tests/server/handle-test.mjs";
import standard from "http-cache-tests/tests/index.mjs";
import surrogate from "http-cache-tests/tests/surrogate-control.mjs";
import fetch from "node-fetch";

const { gateway, port } = JSON.parse(process.argv[2]);
const handlers = { config: handleConfig, state: handleState, test: handleTest };
// The suite logs as it goes, and standard output is for the results.
console.log = console.error;

const server = http.createServer((request, response) => {
  const [, route, ...rest] = new URL(request.url, gateway).pathname.split("/");
  if (Object.hasOwn(handlers, route)) handlers[route](rest, request, response);
  else response.writeHead(404).end();
});
await once(server.listen(port, "127.0.0.1"), "listening");

const suites = [...standard, surrogate];
// Some lifetimes are a second or two, which too many tests at once would use up on a busy machine.
const atOnce = 40;
await runTests(suites, fetch, false, gateway, atOnce);
server.closeAllConnections();
server.close();

const results = getResults();
const tests = new Map(suites.flatMap((suite) => suite.tests.map((test) => [test.id, { ...test, suite: suite.id }])));

// As the suite scores it: a test does not pass unless those that it depends on do.
function failure(id) {
  if (results[id] !== true) return results[id]?.join(": ") ?? "not run";
  const failed = tests.get(id).depends_on?.find(failure);
  return failed ? `depends on ${failed}` : null;
}

const report = Object.keys(results).map((id) => {
  const { suite, kind = "required" } = tests.get(id);
  return { id, suite, kind, failure: failure(id) };
});
process.stdout.write(JSON.stringify(report));
