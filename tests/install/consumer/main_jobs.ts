// The three main jobs, through a client that openapi-generator made. Usage: node main_jobs.js SERVER
import { Configuration, DefaultApi, ResponseError } from "./geomd";

declare const require: (name: string) => any;
declare const process: { argv: string[] };
const { readFileSync, writeFileSync } = require("node:fs");
const { File } = require("node:buffer");

const api = new DefaultApi(new Configuration({ basePath: process.argv[2] }));

async function upload(name: string, objectCrs?: string) {
  return (await api.put({ object: [new File([readFileSync(name)], name)], objectCrs })).result.handle;
}

async function main() {
  const [part, scan, scene] = [await upload("part.obj"), await upload("scan.xyz"), await upload("pit.asc", "EPSG:2100")];
  const inspection = await api.inspect({ body: { part, scan, tolerance: 0.1, align: false } });
  const sky = await api.skyView({ body: { scene } });
  const bundle = await api.bundleAdjust({ body: { bundle: await upload("bundle.txt"), keep: true } });
  const file = (await api.getRaw({ body: { object: bundle.result.handle, format: "bal" }, xRequestId: "mine" })).raw;
  writeFileSync("refined.txt", new Uint8Array(await file.arrayBuffer()));

  const corner = { points: [[24.5, 24.5, 0]] };
  const patches = await api.skyView({ body: { scene, at: corner, patches: "reinhart" } });
  const refused = await api.describe({ body: { object: 7 } }).catch((error: ResponseError) => error.response.status);
  return {
    summaries: [inspection.summary, { ...sky.summary, center: sky.result.sky_view[24][24] }, bundle.summary],
    crs: sky.result.crs,
    request: file.headers.get("X-Request-Id"),
    patches: patches.result.sky_view[0],
    refused,
    methods: Object.getOwnPropertyNames(DefaultApi.prototype),
  };
}

main().then((found) => console.log(JSON.stringify(found)));
