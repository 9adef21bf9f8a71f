// An upstream that speaks HTTP/1.1 and HTTP/2 over TLS, and answers with what it was sent.
import { readFileSync } from "node:fs";
import { createSecureServer } from "node:http2";
import { text } from "node:stream/consumers";

const { port, folder, wantsCertificate } = JSON.parse(process.argv[2]);
const [cert, key, ca] = ["cert", "key", "ca"].map((name) => readFileSync(`${folder}/${name}.pem`));

createSecureServer({ cert, key, ca, allowHTTP1: true, requestCert: wantsCertificate }, async (request, response) => {
  const { headers, httpVersion } = request;
  const body = await text(request);
  response.end(JSON.stringify({ version: `HTTP/${httpVersion}`, authority: headers[":authority"], headers, body }));
}).listen(port, "127.0.0.1");
