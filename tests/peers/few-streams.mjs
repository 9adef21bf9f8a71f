// An HTTP/2 upstream that allows three streams on a connection, and never ends one.
import { createServer } from "node:http2";

createServer({ settings: { maxConcurrentStreams: 3 } })
  .on("stream", (stream) => stream.on("error", () => {}).respond())
  .listen(JSON.parse(process.argv[2]).port, "127.0.0.1");
