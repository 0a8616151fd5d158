// Colours from a field, and the legend that explains them. The daemon chooses the scale, as it does for a picture.
import { element } from "./dom.js";

const CLAY = "#d6dce6", PENCIL = "#3c5a8c", MISSING = "#999999";
const PALETTE = ["#3f7fbf", "#f08c2e", "#4ba35a", "#d1495b", "#8e6bbf", "#e3c339", "#3fb8b8", "#9c6b4e", "#e58ac0", "#9db83f"];
const MOST_LISTED = 12;

// Those of the LAS specification, in the colours that are usual for them.
const LAS_CLASSES = {
  0: ["never classified", "#c8c8c8"], 1: ["unclassified", "#9fb0a5"], 2: ["ground", "#b98a52"], 3: ["low vegetation", "#b5d96a"],
  4: ["medium vegetation", "#62b24e"], 5: ["high vegetation", "#237a3a"], 6: ["building", "#d9534a"], 7: ["low noise", "#e040c8"],
  9: ["water", "#3d8fe0"], 10: ["rail", "#6b5b4b"], 11: ["road", "#5c6066"], 13: ["guard wire", "#f2e06b"], 14: ["conductor", "#f2c230"],
  15: ["tower", "#e88f1a"], 17: ["bridge deck", "#8d7bc9"], 18: ["high noise", "#a02090"],
};

const channelsOf = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16) / 255);
const swatch = (background, text) => {
  const patch = element("i");
  patch.style.background = background;
  return element("li", {}, patch, text);
};

// For a field whose values stand for things: a function from a value to its label, and any colour of its own.
export function labeller(name, array, attributes) {
  if (array.width > 1) return null;
  const names = attributes[`${name.replace(/^face_/, "")}_names`];
  if (Array.isArray(names)) return (value) => [names[value] ?? "none"];
  if (name === "classification") return (value) => [`${value} ${LAS_CLASSES[value]?.[0] ?? ""}`.trim(), LAS_CLASSES[value]?.[1]];
  if (array.dtype === "BOOL") return (value) => (value ? ["yes", PALETTE[3]] : ["no", CLAY]);
  return array.dtype === "text" ? (value) => (value === null ? ["none", MISSING] : [value]) : null;
}

export function plainPaint(count, isSurface) {
  const color = channelsOf(isSurface ? CLAY : PENCIL);
  return { paints: new Float32Array(3 * count).map((_, at) => color[at % 3]), legend: [] };
}

export function labelPaint({ data }, labelOf) {
  const values = [...new Set(data)].sort((one, other) => (one < other ? -1 : 1));
  const hexes = values.map((value, index) => labelOf(value)[1] ?? PALETTE[index % PALETTE.length]);
  const colors = new Map(values.map((value, index) => [value, channelsOf(hexes[index])]));
  const paints = new Float32Array(3 * data.length);
  data.forEach((value, row) => paints.set(colors.get(value), 3 * row));
  const listed = values.slice(0, MOST_LISTED).map((value, index) => swatch(hexes[index], labelOf(value)[0]));
  if (values.length > MOST_LISTED) listed.push(element("li", {}, `and ${values.length - MOST_LISTED} more`));
  return { paints, legend: [element("ul", {}, ...listed)] };
}

export function channelPaint({ data, width }, { kind, full_brightness: full }) {
  const paints = new Float32Array((data.length / width) * 3);
  for (let at = 0; at < paints.length; at++) {
    const value = Number(data[Math.floor(at / 3) * width + (width > 2 ? at % 3 : 0)]);
    paints[at] = Number.isNaN(value) ? 0.6 : kind === "normals" ? (value + 1) / 2 : value / full;
  }
  return { paints, legend: [] };
}

// The greatest of 1, 2 or 5 times a power of ten that is no more than `most`.
export function roundDown(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return +([5, 2, 1].find((multiple) => multiple * power <= most * (1 + 1e-9)) * power).toPrecision(1);
}

// `onRange` gets the ends that the user types.
function scaleLegend(ramp, low, high, onRange) {
  const span = high - low, digits = Math.min(Math.max(2 - Math.floor(Math.log10(span)), 0), 20);
  const ends = [["Low", low], ["High", high]].map(([end, value]) =>
    element("input", { type: "number", step: "any", value: +value.toFixed(digits), ariaLabel: `${end} end of the scale`, title: "Type to change the scale" }));
  for (const end of ends) end.onchange = () => ends[0].valueAsNumber < ends[1].valueAsNumber && onRange(...ends.map((each) => each.valueAsNumber));
  const bar = element("div", { className: "bar" });
  const stops = Array.from({ length: ramp.length / 3 }, (_, step) => `rgb(${ramp.slice(3 * step, 3 * step + 3)})`);
  bar.style.background = `linear-gradient(to top, ${stops})`;
  const step = roundDown(span / 3);
  for (let index = 0, first = Math.ceil(low / step); index < 9 && (first + index) * step <= high; index++) {
    const value = (first + index) * step, tick = element("span", {}, String(+value.toFixed(digits)));
    tick.style.bottom = `${(100 * (value - low)) / span}%`;
    if (Math.min(value - low, high - value) > 0.04 * span) bar.append(tick);
  }
  return [ends[1], bar, ends[0]];
}

// A vector is shown by its length, and a position by its height.
export function scalePaint({ data, width }, { kind, low, high }, ramp, onRange) {
  const paints = new Float32Array((data.length / width) * 3);
  let anyMissing = false;
  for (let row = 0; row < data.length / width; row++) {
    let value = Number(data[(row + 1) * width - 1]);
    if (kind !== "z") for (let k = 0; k < width - 1; k++) value = Math.hypot(value, Number(data[row * width + k]));
    if (Number.isNaN(value)) anyMissing = true;
    paints[3 * row] = Number.isNaN(value) ? 0.5 : Math.min(Math.max((value - low) / (high - low), -1e6), 1e6);
    paints[3 * row + 1] = Number.isNaN(value);
  }
  const notes = anyMissing ? [element("ul", {}, swatch(MISSING, "no answer"))] : [];
  const title = width > 1 && kind !== "z" ? [element("span", {}, "length")] : [];
  return { paints, ramp, legend: [...title, ...scaleLegend(ramp, low, high, onRange), ...notes] };
}
