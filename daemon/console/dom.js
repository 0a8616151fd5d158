// Builds the page. Strings only ever become text nodes, so users' names stay text.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function button(text, about, onclick) {
  return element("button", { type: "button", ariaLabel: `${text} ${about}`, onclick }, text);
}

// Rows that stay are updated in place, so that the keyboard's focus survives a refresh. `makeRow` gives an element
// with a method `update(item)`.
export function showRows(list, items, keyOf, makeRow) {
  const old = new Map([...list.children].map((row) => [row.dataset.key, row]));
  const keys = new Set(items.map(keyOf));
  old.forEach((row, key) => keys.has(key) || row.remove());
  let next = list.firstElementChild;
  for (const item of items) {
    const row = old.get(keyOf(item)) ?? makeRow(item);
    row.dataset.key = keyOf(item);
    row.update(item);
    if (row === next) next = row.nextElementSibling;
    else list.insertBefore(row, next);
  }
}

export function sizeText(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${+(bytes / 1024 ** power).toPrecision(3)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
