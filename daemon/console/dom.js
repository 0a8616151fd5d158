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

// Rows that stay are updated in place, so that the keyboard's focus survives a refresh.
export function showRows(body, items, keyOf, cellsOf, buttonsOf) {
  const old = new Map([...body.rows].map((row) => [row.dataset.key, row]));
  for (const item of items) {
    const cells = cellsOf(item);
    let row = old.get(keyOf(item));
    if (!row) {
      row = element("tr", {}, ...cells.map(() => element("td")), element("td", {}, ...buttonsOf(item)));
      row.dataset.key = row.title = keyOf(item);
      body.append(row);
    }
    cells.forEach((cell, column) => row.cells[column].replaceChildren(cell));
    old.delete(keyOf(item));
  }
  old.forEach((row) => row.remove());
}

export function sizeText(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${+(bytes / 1024 ** power).toPrecision(3)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
