// An upstream that pauses in the middle of each answer, so that killing it breaks some that have begun.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

createServer(async (request, response) => {
  const start = `begun ${await text(request)}`;
  response.setHeader("Content-Length", start.length + " ended".length);
  response.write(start);
  setTimeout(() => response.end(" ended"), 5);
}).listen(JSON.parse(process.argv[2]).port, "127.0.0.1");
