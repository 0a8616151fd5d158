// The result's panel: its warnings, a view of it, its figures and its downloads.
import { call } from "./api.js";
import { byId, element } from "./dom.js";
import { entryOf, readObject } from "./tensors.js";
import { showView } from "./view.js";

const FORMATS = {
  mesh: ["ply", "obj", "stl", "csv"],
  cloud: ["ply", "laz", "las", "csv", "geojson"],
  polyline: ["geojson", "csv"],
  grid: ["tif", "nrrd", "nii", "mrc", "png", "npy", "csv"],
  bundle: ["colmap", "colmap_text", "bal", "nvm", "bundler", "ply"],
  table: ["csv", "geojson"],
};
const SPATIAL_KINDS = ["mesh", "cloud", "polyline", "bundle"];
const SHARES = ["within", "above", "below", "unanswered", "coverage", "inlier_share"];
const MOST_ROWS = 500, MOST_LISTED = 16;

let closeView, showing = new AbortController();

// ---- Figures ----

const isRecord = (value) => value instanceof Object && !Array.isArray(value);
const table = (head, rows) => {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return element("div", { className: "table" }, element("table", {}, ...(head ? [row("th", head)] : []), ...rows.map((cells) => row("td", cells))));
};

// Map coordinates keep their millimetres.
function valueText(value) {
  if (value === null || Number.isNaN(value)) return "none";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "number") return String(Math.abs(value) >= 1000 ? +value.toFixed(3) : +value.toPrecision(7));
  if (Array.isArray(value)) return value.length > MOST_LISTED ? `${value.length} entries` : value.map(valueText).join(", ") || "none";
  if (!isRecord(value)) return String(value);
  return Object.entries(value).map(([name, inner]) => `${name} ${valueText(inner)}`).join(" · ");
}

function figure(name, value, summary) {
  if (name === "arrays") return Object.entries(value).map(([array, { dtype, shape }]) => `${array} ${dtype}[${shape}]`).join(" · ");
  if (SHARES.includes(name) && typeof value === "number") return `${+(100 * value).toFixed(2)}%`;
  const isMatrix = Array.isArray(value) && Array.isArray(value[0]), names = summary[`${name}_names`];
  if (!isMatrix) return valueText(value);
  return table(null, value.slice(0, MOST_ROWS).map((row, index) => [...(names ? [names[index]] : []), ...row.map(valueText)]));
}

function showFigures(summary) {
  const entries = Object.entries(summary).filter(([name]) => !["warnings", "meta", "display"].includes(name));
  byId("summary").replaceChildren(...entries.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, figure(name, value, summary))]));
  const verdict = summary.passed === undefined ? "" : summary.passed ? "Passed" : "Failed";
  Object.assign(byId("verdict"), { hidden: !verdict, textContent: verdict, className: verdict.toLowerCase() });
}

export function showWarnings(warnings) {
  const shown = new Set([...byId("warnings").children].map((item) => item.textContent));
  byId("warnings").append(...warnings.filter((warning) => !shown.has(warning)).map((warning) => element("li", {}, warning)));
}

// ---- Views ----

function pictureOf(file) {
  const image = element("img", { id: "picture", alt: "A picture of the result", src: URL.createObjectURL(file) });
  showing.signal.addEventListener("abort", () => URL.revokeObjectURL(image.src));
  return image;
}

async function showPicture(object, field, signal) {
  const { arrays, shape } = (await call("describe", { object }, signal)).summary;
  const { file } = await call("picture", { object, field }, signal);
  const names = Object.keys(arrays).filter((name) => !/^(meta\..*|time|vertices|faces|points|segments)$/.test(name));
  const choice = element("select", {}, new Option("default", ""), ...names.map((name) => new Option(name, name, false, name === field)));
  choice.onchange = () => showPicture(object, choice.value || undefined, signal).catch((error) => signal.aborted || showWarnings([error.message]));
  byId("stage").replaceChildren(element("label", { className: "inline", hidden: names.length < 2 }, "Colour by", choice), pictureOf(file));
  if (shape?.length === 3 && byId("format").value === "tif") byId("format").value = "nrrd";
}

async function showTable(object, signal) {
  const { arrays } = (await call("describe", { object }, signal)).summary;
  const { find } = readObject(await (await call("get", { object, format: "safetensors" }, signal)).file.arrayBuffer());
  const names = Object.keys(arrays).filter((name) => !name.startsWith("meta.")), columns = names.map(find);
  const count = arrays[names[0]]?.shape[0] ?? 0;
  const rows = Array.from({ length: Math.min(count, MOST_ROWS) }, (_, row) => columns.map((column) => valueText(entryOf(column, row))));
  const note = count > MOST_ROWS ? `The first ${MOST_ROWS} of ${count} rows. The download has them all.` : `${count} rows`;
  signal.throwIfAborted();
  byId("stage").replaceChildren(table(names, rows), element("p", { className: "help" }, note));
}

async function showInSpace(object, colouring, signal) {
  const { file, summary } = await call("preview", { object, format: "safetensors" }, signal);
  const buffer = await file.arrayBuffer(), frame = element("div", { id: "view" });
  signal.throwIfAborted();
  byId("stage").replaceChildren(frame);
  try {
    closeView = showView(frame, buffer, summary, colouring);
  } catch (error) {
    frame.remove();
    showWarnings([`This browser cannot show the 3D view, so here is a picture. ${error.message}`]);
    await showPicture(object, colouring.field, signal);
  }
}

export function clearResult(title) {
  showing.abort();
  showing = new AbortController();
  closeView?.();
  closeView = null;
  byId("result-title").textContent = title;
  for (const id of ["outcome", "warnings", "stage", "summary"]) byId(id).replaceChildren();
  byId("actions").hidden = byId("verdict").hidden = true;
}

// The answer has a handle, a picture or only figures. Without a summary, the object is described meanwhile. A result is
// coloured by its first output, and an inspection on a scale of three tolerances.
export async function showResult(title, { result, file, summary = {}, usage, request }) {
  clearResult(title);
  byId("result-head").scrollIntoView({ block: "nearest" });
  showFigures(summary);
  showWarnings(summary.warnings ?? []);
  if (!summary.warnings) call("describe", { object: result.handle }, showing.signal).then((answer) => showFigures(answer.summary), () => {});
  byId("outcome").textContent = usage?.chunks ? `${Math.ceil(usage.total_ms)} ms on ${usage.device}` : "";
  if (file) byId("stage").replaceChildren(pictureOf(file));
  if (!result?.handle) return;

  const { kind, handle } = result, { signal } = showing, formats = [...(FORMATS[kind] ?? []), "safetensors"];
  byId("format").replaceChildren(...formats.map((name) => new Option(name)));
  byId("format").value = formats.find((name) => title.toLowerCase().includes(`.${name}`)) ?? formats[0]; // as its file was
  byId("actions").hidden = false;
  byId("report").hidden = request?.method !== "inspect";
  const field = Object.keys(summary).find((name) => summary[name]?.missing !== undefined);
  const range = request?.method === "inspect" ? [-3 * request.fields.tolerance, 3 * request.fields.tolerance] : null;
  byId("stage").replaceChildren(element("p", { className: "waiting" }, "Drawing…"));
  try {
    await (kind === "table" ? showTable(handle, signal) : SPATIAL_KINDS.includes(kind) ? showInSpace(handle, { field, range }, signal) : showPicture(handle, field, signal));
  } catch (error) {
    if (!signal.aborted) byId("stage").replaceChildren(element("p", { className: "help" }, `There is no picture: ${error.message}`));
  }
}

// The file gets the object's name, with the format's extension.
export async function download(name, method, fields) {
  const answer = await call(method, fields);
  showWarnings(answer.summary.warnings);
  const stem = name.replace(/ \(.*\)$/, "").replace(/(\.city)?\.[a-z][a-z0-9]*(\.gz)?$/i, "");
  const link = element("a", { href: URL.createObjectURL(answer.file), download: answer.name.replace(/^[^.]*/, () => stem) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}
