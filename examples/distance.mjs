// Stores a mesh, then asks how far two points are from it.  Usage: node distance.mjs part.stl
import { readFile } from "node:fs/promises";

const address = process.env.GEOMD_SERVER || "127.0.0.1:7340";
const server = address.includes("://") ? address : `http://${address}`;

async function call(method, body) {
  const response = await fetch(`${server}/v1/${method}`, { method: "POST", body });
  const answer = await response.json();
  if (!response.ok) throw new Error(`${answer.code}: ${answer.message}`);
  return answer.result;
}

const path = process.argv[2];
const form = new FormData();
form.append("object", new Blob([await readFile(path)]), path);
const { handle } = await call("put", form);

const at = [[0, 0, 3], [0.5, 0.5, 0.25]];
const { distance } = await call("project_points", JSON.stringify({ target: handle, at, sign: "winding" }));
console.log(distance.join("\n"));
