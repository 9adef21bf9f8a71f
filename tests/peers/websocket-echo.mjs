// An upstream that echoes WebSocket messages, picks the last subprotocol on offer, and says whom it was told of.
import { createServer } from "node:http";
import { WebSocketServer } from "ws";

const server = createServer((request, response) => response.end());
const sockets = new WebSocketServer({
  server,
  perMessageDeflate: true,
  handleProtocols: (offered) => [...offered].at(-1),
  // The Autobahn suite sends megabytes in pieces of 64 bytes.
  maxFragments: 0,
  maxBufferedChunks: 0,
});
sockets.on("headers", (headers, request) => headers.push(`X-Seen-User: ${request.headers["x-user"]}`));
sockets.on("connection", (socket) => {
  socket.on("message", (data, binary) => socket.send(data, { binary }));
  socket.on("error", () => {});
});
server.listen(JSON.parse(process.argv[2]).port, "127.0.0.1");
