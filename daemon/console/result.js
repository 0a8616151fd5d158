// The result's panel: its picture, its summary and its download.
import { call } from "./api.js";
import { byId, element } from "./dom.js";

const FORMATS = {
  mesh: ["ply", "obj", "stl", "csv"],
  cloud: ["ply", "csv", "las", "laz", "geojson"],
  polyline: ["geojson"],
  grid: ["tif", "nrrd", "nii", "mrc", "png", "npy"],
  bundle: ["colmap", "colmap_text", "bal", "nvm", "bundler"],
};

let shownHandle;

function valueText(value) {
  if (typeof value === "number") return String(Number.isInteger(value) ? value : +value.toPrecision(7));
  if (Array.isArray(value)) return value.length > 16 ? `${value.length} entries` : `[${value.map(valueText).join(", ")}]`;
  if (value === null || typeof value !== "object") return String(value);
  return Object.entries(value).map(([name, inner]) => `${name} ${valueText(inner)}`).join(", ");
}

function showPicture(file) {
  URL.revokeObjectURL(byId("picture").src);
  byId("picture").hidden = !file;
  if (file) byId("picture").src = URL.createObjectURL(file);
}

// `answer` has a handle, or is a picture already.
export async function showResult(title, { result, file, summary, usage }) {
  const { warnings, ...figures } = summary;
  const entries = [...Object.entries(figures), ...warnings.map((warning) => ["warning", warning])];
  const terms = entries.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, valueText(value))]);
  byId("summary").replaceChildren(...terms);
  byId("outcome").textContent = usage.chunks ? `${title}: ${usage.compute_ms} ms on ${usage.device}` : title;
  byId("format").replaceChildren(...[...(FORMATS[result?.kind] ?? []), "safetensors"].map((name) => new Option(name)));
  shownHandle = result?.handle;
  byId("download").hidden = !shownHandle;
  showPicture(file);
  if (!shownHandle) return;
  const drawn = await call("picture", { object: shownHandle }).catch((error) => {
    byId("outcome").append(`. There is no picture: ${error.message}`);
  });
  if (shownHandle === result.handle) showPicture(drawn?.file);
}

export async function downloadResult() {
  const { file, name } = await call("get", { object: shownHandle, format: byId("format").value });
  const link = element("a", { href: URL.createObjectURL(file), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}
