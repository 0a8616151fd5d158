// The 3D view of what the method `preview` answers. The console and notebooks both show it.
//
// For a notebook, client/python/geomd/_notebook.py joins this file and those that it imports into one. So each import
// is one line, and no two of these files have a name in common at their top level.
import { element } from "./dom.js";
import { channelPaint, labeller, labelPaint, plainPaint, roundDown, scalePaint } from "./paint.js";
import { aroundPointer, pickFace, pickPoint, pickSegment } from "./pick.js";
import { openScene, placeObject } from "./scene.js";
import { entryOf, readObject } from "./tensors.js";

const STANDPOINTS = { Oblique: [150, 35], Top: [180, 90], Front: [180, 0], Side: [90, 0] };
const countText = (count) => count.toLocaleString("en");

function openModel(buffer, { display, shown, total }) {
  const { attributes, find } = readObject(buffer);
  const [positionsName, noun] = { mesh: ["vertices", "faces"], polyline: ["vertices", "segments"], cloud: ["points", "points"] }[attributes.kind];
  const positions = find(positionsName);
  const fields = display.paints.map((paint) => {
    const array = paint.kind === "z" ? positions : find(paint.name);
    return { ...paint, array, labelOf: labeller(paint.name, array, attributes) };
  });
  const cameras = display.cameras?.map((camera) => ({ ...camera, centre: camera.to_world.slice(0, 3).map((row) => row[3]) }));
  const elements = noun === "points" ? null : find(noun);
  return { display, positions, fields, cameras, elements, noun, shown, total, placed: placeObject(positions, display) };
}

// ---- What a click finds ----

// With the digits that its type holds.
function entryText({ dtype }, values) {
  const text = (value) => {
    if (value === null || Number.isNaN(value)) return "no answer";
    if (dtype === "BOOL") return value ? "yes" : "no";
    return dtype[0] === "F" ? String(+value.toPrecision(dtype === "F32" ? 6 : 13)) : String(value);
  };
  return values.map(text).join(", ");
}

function valuesAt(array, { sites, weights }) {
  const entries = sites.map((site) => entryOf(array, site));
  if (sites.length === 1 || array.dtype[0] !== "F") return entries[weights.indexOf(Math.max(...weights))];
  return entries[0].map((_, channel) => entries.reduce((sum, entry, k) => sum + weights[k] * entry[channel], 0));
}

// Its `title`, its `position` in the object's own coordinates, and its `values` as names and texts.
function findAt(model, scene, x, y) {
  const { cameras = [], elements, placed } = model, projection = scene.projection();
  const centres = cameras.flatMap(({ centre }) => placed.placeOf(centre).toArray());
  const camera = cameras[pickPoint(aroundPointer(centres, projection, x, y), 0)?.sites[0]];
  if (camera) return { title: `Camera ${camera.name}`, position: camera.centre, values: [] };
  const spots = aroundPointer(placed.places, projection, x, y), isThinned = model.shown < model.total;
  const hit = !elements ? pickPoint(spots, scene.pointPixels() / 2) : (elements.width === 3 ? pickFace : pickSegment)(spots, elements.data, isThinned);
  if (!hit) return null;
  const values = model.fields.filter(({ kind }) => kind !== "z").map(({ name, array, per_face: perFace, labelOf }) => {
    const entry = perFace ? entryOf(array, hit.element) : valuesAt(array, hit);
    return [name, labelOf ? labelOf(entry[0])[0] : entryText(array, entry)];
  });
  const [title, index] = hit.sites.length > 1 ? ["On face", hit.element] : [elements ? "Vertex" : "Point", hit.sites[0]];
  return { title: isThinned ? title : `${title} ${index}`, position: valuesAt(model.positions, hit), values };
}

function describeFound({ display, placed }, found, before, painted) {
  const decimals = Math.min(Math.max(5 - Math.floor(Math.log10(placed.radius)), 3), 20);
  const coordinates = found.position.map((value, axis) => ["xyz"[axis], value.toFixed(display.in_degrees && axis < 2 ? 9 : decimals)]);
  const rows = [...coordinates, ...found.values.filter(([name]) => name === painted)];
  if (before) {
    const distance = placed.placeOf(found.position).distanceTo(placed.placeOf(before.position)) * placed.radius;
    rows.push(["from last click", `${distance.toFixed(decimals)} ${display.unit ?? ""}`]);
  }
  const list = (entries) => element("dl", {}, ...entries.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]));
  return [element("b", {}, found.title), list(rows), list(found.values.filter(([name]) => name !== painted))];
}

// ---- The instruments around the picture ----

// The object's own axes.
function drawAxes(canvas, { placed, positions }, projection) {
  const pen = canvas.getContext("2d"), middle = canvas.width / 2;
  const turn = new THREE.Matrix4().extractRotation(projection);
  pen.clearRect(0, 0, canvas.width, canvas.height);
  Object.assign(pen, { font: "bold 24px sans-serif", textAlign: "center", textBaseline: "middle", lineWidth: 4, lineCap: "round" });
  ["#c62828", "#2e7d32", "#1565c0"].slice(0, positions.width).forEach((color, axis) => {
    const { x, y } = placed.turned([0, 1, 2].map((k) => Number(k === axis))).applyMatrix4(turn).multiplyScalar(0.6 * middle);
    pen.strokeStyle = pen.fillStyle = color;
    pen.stroke(new Path2D(`M${middle} ${middle}l${x} ${y}`));
    if (Math.hypot(x, y) > 8) pen.fillText("xyz"[axis], middle + 1.4 * x, middle + 1.4 * y);
  });
}

function drawRuler(ruler, { placed, display }, scene) {
  const pixelsPerUnit = scene.pixelsPerRadius() / placed.radius, length = roundDown(140 / pixelsPerUnit);
  ruler.style.width = `${length * pixelsPerUnit}px`;
  ruler.textContent = `${length} ${display.unit ?? ""}`;
}

function countNote({ shown, total, noun, cameras }) {
  const counted = `${countText(total)} ${noun}${cameras ? `, ${countText(cameras.length)} cameras` : ""}`;
  return shown < total ? element("span", { className: "thinned" }, `Thinned: ${countText(shown)} of ${counted}`) : element("span", {}, counted);
}

// Fills `container` from a safetensors file and its summary. `field`, and the `range` of its scale, replace the
// daemon's choice. Returns a function that closes the view. Throws if the browser has no WebGL.
export function showView(container, buffer, summary, { field, range } = {}) {
  const model = openModel(buffer, summary), { display, elements, fields, placed } = model;
  const part = (tag, className, properties) => element(tag, { className, ...properties });
  const canvas = part("canvas", "scene", { tabIndex: 0, role: "img", ariaLabel: "The 3D view. The arrow keys move it" });
  const legend = part("div", "legend"), readout = part("div", "readout", { role: "status", hidden: true }), mark = part("div", "mark", { hidden: true });
  const axes = part("canvas", "axes", { width: 140, height: 140 }), ruler = part("div", "ruler"), tools = part("div", "tools");
  const hint = element("span", { className: "hint" }, "Drag to turn, right-drag to move, scroll or double-click to zoom, click for values");
  const stage = element("div", { className: "stage" }, canvas, mark, axes, ruler, legend, readout);
  container.replaceChildren(element("div", { className: "view" }, tools, stage, element("div", { className: "notes" }, countNote(model), hint)));

  let found = null;
  const moveMark = () => {
    mark.hidden = readout.hidden = !found;
    if (!found) return;
    const { x, y } = placed.placeOf(found.position).applyMatrix4(scene.projection());
    Object.assign(mark.style, { left: `${x}px`, top: `${y}px` });
  };
  const scene = openScene(canvas, placed, elements, model.cameras, () => {
    drawAxes(axes, model, scene.projection());
    drawRuler(ruler, model, scene);
    moveMark();
  });

  const choice = element("select", {}, new Option("plain", ""), ...fields.map(({ name }) => new Option(name, name)));
  const repaint = () => {
    const chosen = fields.find(({ name }) => name === choice.value);
    const setRange = (low, high) => repaint(Object.assign(chosen, { low, high }));
    const painted = !chosen ? plainPaint(placed.places.length / 3, model.noun !== "segments" && !model.cameras)
      : chosen.labelOf ? labelPaint(chosen.array, chosen.labelOf)
      : ["colors", "normals"].includes(chosen.kind) ? channelPaint(chosen.array, chosen)
      : scalePaint(chosen.array, chosen, display.colormaps[chosen.colormap], setRange);
    scene.paint(painted.paints, chosen?.per_face, painted.ramp);
    legend.replaceChildren(element("b", {}, choice.value), ...painted.legend);
    legend.hidden = !painted.legend.length;
  };
  const asked = fields.find(({ name }) => name === field);
  if (asked && range) Object.assign(asked, { low: range[0], high: range[1], colormap: range[0] < 0 ? "coolwarm" : "viridis" });
  choice.value = asked?.name ?? display.paint ?? "";
  choice.onchange = repaint;

  const size = element("input", { type: "range", min: -2, max: 2, step: 0.25, value: 0, oninput: () => scene.scalePoints(2 ** size.value) });
  const looks = Object.entries(STANDPOINTS).map(([name, angles]) => element("button", { type: "button", onclick: () => scene.look(...angles) }, name));
  tools.append(element("label", {}, "Colour by", choice), element("label", { hidden: Boolean(elements) }, "Point size", size), element("span", {}, ...looks));

  let pressed;
  canvas.onpointerdown = (event) => (pressed = event);
  canvas.onclick = (event) => {
    if (event.detail > 1 || Math.hypot(event.x - pressed.x, event.y - pressed.y) > 4) return; // a double click, or a drag
    const before = found;
    found = findAt(model, scene, event.offsetX, event.offsetY);
    if (found) readout.replaceChildren(...describeFound(model, found, before, choice.value));
    moveMark();
  };
  canvas.ondblclick = () => found && scene.zoomTo(placed.placeOf(found.position));

  repaint();
  scene.look(...STANDPOINTS[placed.halfSize[2] === 0 ? "Top" : "Oblique"]);
  return scene.close;
}
