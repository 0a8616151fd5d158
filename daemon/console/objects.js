// The list of objects, with their names and thumbnails.
import { call } from "./api.js";
import { byId, element, showRows, sizeText } from "./dom.js";

const THUMBNAIL_WIDTH = 128, THUMBNAIL_SIZE = 50000, LARGE_BYTES = 8 << 20;

// Gives each a `label` that no other has, and sorts them: stored objects, then results.
export function labelled(objects) {
  const counts = new Map();
  objects.forEach(({ name }) => counts.set(name, (counts.get(name) ?? 0) + 1));
  for (const object of objects) {
    const digits = object.handle.split("-")[1].slice(0, 6);
    object.label = object.name && counts.get(object.name) === 1 ? object.name : `${object.name ?? object.kind} (${digits})`;
  }
  return objects.sort((one, other) => other.stored - one.stored || one.label.localeCompare(other.label, "en", { numeric: true }));
}

// Only for rows that come into sight, and one at a time, so that they never crowd out real work.
let drawing = Promise.resolve();
const comingIntoSight = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    comingIntoSight.unobserve(target);
    drawing = drawing.then(() => target.isConnected && drawThumbnail(target)).catch(() => {}); // its kind stands there instead
  }
});

// A large object is thinned first, which is many times quicker than drawing all of it.
async function drawThumbnail(frame) {
  const { handle, kind, bytes } = frame.object, thins = bytes > LARGE_BYTES && ["mesh", "cloud", "polyline"].includes(kind);
  const light = thins && (await call("preview", { object: handle, size: THUMBNAIL_SIZE, format: "safetensors" }));
  const { file } = await call("picture", { object: thins ? new File([light.file], light.name) : handle, width: THUMBNAIL_WIDTH, legend: false });
  const image = element("img", { alt: "", src: URL.createObjectURL(file), onload: () => URL.revokeObjectURL(image.src) });
  frame.replaceChildren(image);
}

// `isShown` and `warningsOf` take a handle.
export function showObjects(objects, isShown, warningsOf, onShow) {
  byId("no-objects").hidden = objects.length > 0;
  showRows(byId("objects"), objects, ({ handle }) => handle, (object) => {
    const { handle, kind } = object, thumbnail = element("span", { className: "thumbnail", ariaHidden: true, object }, kind);
    if (kind !== "table") comingIntoSight.observe(thumbnail);
    const name = element("b"), facts = element("small"), warned = element("small", { className: "warned" });
    const opener = element("button", { type: "button", onclick: () => onShow(handle) }, thumbnail, element("span", {}, name, facts, warned));
    const update = ({ label, bytes, stored, resident }) => {
      const count = warningsOf(handle).length;
      const texts = [label, `${kind}, ${sizeText(bytes)}${stored ? "" : ", temporary"}`, count ? `${count} warning${count > 1 ? "s" : ""}` : ""];
      [name, facts, warned].forEach((part, index) => part.textContent === texts[index] || (part.textContent = texts[index]));
      Object.assign(opener, { title: `${handle}\nheld on: ${resident.join(", ")}`, ariaCurrent: isShown(handle) });
    };
    return Object.assign(element("li", {}, opener), { update });
  });
}
