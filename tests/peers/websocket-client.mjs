// Opens WebSockets through the gateway over TLS, as a page of each kind of origin would.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import WebSocket from "ws";

const { port, authority, cookie, endSession } = JSON.parse(process.argv[2]);
const host = `reports.example:${port}`;
const open = (origin, headers = { cookie }) =>
  new WebSocket(`wss://127.0.0.1:${port}/live`, ["v1", "v2"], {
    ca: authority,
    origin,
    headers: { host, "x-user": "admin", ...headers },
  });

await assert.rejects(once(open(`https://${host}`, {}), "open"), /401/);
await assert.rejects(once(open(`https://sibling.${host}`), "open"), /403/);

const sockets = [];
for (const origin of [`https://${host}`, "https://spa.example", undefined]) {
  const socket = open(origin);
  const [[response]] = await Promise.all([once(socket, "upgrade"), once(socket, "open")]);
  assert.deepEqual([socket.protocol, socket.extensions, response.headers["x-seen-user"]], ["v2", "permessage-deflate", "ada"]);
  const message = randomBytes(3_000_000);
  socket.send(message);
  assert.ok((await once(socket, "message"))[0].equals(message));
  sockets.push(socket);
}

const closed = Promise.all(sockets.map((socket) => once(socket, "close")));
execFileSync(endSession[0], endSession.slice(1));
await closed;
