// A method's form, made from its operation in the OpenAPI document. Each control has a `view`, and `read()`, which
// gives undefined until the user has said something.
import { button, element } from "./dom.js";

const TYPED = "typed", SPACED = "spaced"; // beside the handles in a list of objects

// Optional fields that a job is seldom done without.
const PROMINENT = new Set(["weather", "start", "end", "control", "camera_priors"]);

const help = (text = "") => element("p", { className: "help" }, text.replaceAll("`", ""));
const caption = (path, required) => element("span", { className: required ? "required" : "" }, path.split(".").at(-1));
const labelled = (path, schema, required, input, ...more) =>
  element("div", {}, element("label", {}, caption(path, required), input), ...more, help(schema.description));

function checkboxes(path, choices, checked, description) {
  const boxes = choices.map((value) => element("input", { type: "checkbox", name: path, value, checked: checked.includes(value) }));
  const labels = boxes.map((box) => element("label", {}, box, ` ${box.value}`));
  const read = () => {
    const chosen = boxes.filter((box) => box.checked).map((box) => box.value);
    return String(chosen) === String(checked) ? undefined : chosen;
  };
  return { read, view: element("fieldset", { className: "choices" }, element("legend", {}, path), ...labels, help(description)) };
}

// A list may be typed without its brackets, and its names without quotes.
export function parse(path, type, text) {
  const numberOrText = (word) => (word === "" || Number.isNaN(Number(word)) ? word : Number(word));
  if (text === "") return undefined;
  if (type === "string" || type === "choice") return text;
  if (/^[[{]/.test(text) || type === "bool") {
    try {
      return JSON.parse(text);
    } catch (error) {
      throw Object.assign(new Error(`${path}: ${error.message}`), { field: path });
    }
  }
  const words = text.split(type === "array" ? /\s*,\s*|\s+/ : /\s*,\s*/);
  if (type === "names") return words;
  return type === "labels" || (type === "array" && words.length > 1) ? words.map(numberOrText) : numberOrText(text);
}

function plainControl(path, schema, required) {
  const choices = schema.enum ?? (schema.type === "boolean" ? ["true", "false"] : null);
  const fallback = "default" in schema ? `default: ${JSON.stringify(schema.default).replaceAll('"', "")}` : "";
  const input = choices
    ? element("select", { name: path, required }, new Option(fallback, ""), ...choices.map((choice) => new Option(choice)))
    : element("input", { name: path, required, placeholder: fallback, autocomplete: "off", spellcheck: false });
  return { view: labelled(path, schema, required, input), read: () => parse(path, schema["x-geomd-type"], input.value.trim()) };
}

function fileControl(path, schema) {
  const input = element("input", { type: "file", name: path });
  return { view: labelled(path, schema, false, input), read: () => input.files[0] };
}

// A list of the objects of these `kinds`. Where several are joined, each further one has a list of its own.
function objectControl(path, schema, required, kinds, offered) {
  const type = schema["x-geomd-type"], wanted = kinds.length > 3 ? "object" : kinds.join(", ").replace(/, (?=\w+$)/, " or ");
  const joins = type === "object" && kinds.some((kind) => ["mesh", "cloud", "polyline", "grid"].includes(kind));
  const typed = element("input", { hidden: true, autocomplete: "off", spellcheck: false });
  const lists = [], further = element("div");
  let fitting = [], listed;

  const fill = (list) => {
    const value = list.value, isFirst = list === lists[0];
    const prompt = !fitting.length ? `No ${wanted} has been added yet` : required && isFirst ? `Choose: ${wanted}` : "None";
    const others = [...(type === "sites" ? [new Option("Evenly spaced sites…", SPACED)] : []), new Option("Type a value…", TYPED)];
    list.replaceChildren(new Option(prompt, ""), ...fitting.map(({ label, handle }) => new Option(label, handle)), ...(isFirst ? others : []));
    list.value = value;
    if (list.selectedIndex < 0) list.value = ""; // it was deleted
  };
  const addList = (properties) => {
    lists.push(element("select", properties));
    fill(lists.at(-1));
    return lists.at(-1);
  };
  const first = addList({ name: path, required });
  const another = button("+ Join another", `to ${path}`, () => {
    further.append(addList({ ariaLabel: `Another for ${path}` }));
    lists.at(-1).focus();
  });
  const adapt = () => {
    const types = [TYPED, SPACED].includes(first.value), placeholder = first.value === SPACED ? "the spacing" : "a name, or JSON";
    Object.assign(typed, { hidden: !types, required: types, placeholder, ariaLabel: `${path}: ${placeholder}` });
    further.hidden = types || !first.value;
    Object.assign(another, { className: "link", hidden: further.hidden || !joins || fitting.length < 2 });
  };
  first.onchange = adapt;
  offered.push((objects) => {
    fitting = objects.filter(({ kind }) => kinds.includes(kind));
    const listing = JSON.stringify(fitting.map(({ label, handle }) => [label, handle]));
    if (listing !== listed) lists.forEach(fill); // otherwise an open list would close
    listed = listing;
    adapt();
  });

  const read = () => {
    if (first.value === SPACED) return { spacing: parse(path, "array", typed.value.trim()) };
    if (first.value === TYPED) return parse(path, type, typed.value.trim());
    const handles = first.value ? lists.map((list) => list.value).filter(Boolean) : [];
    return handles.length > 1 ? handles : handles[0];
  };
  return { read, view: labelled(path, schema, required, first, typed, further, another) };
}

function readAll(controls) {
  return Object.fromEntries(controls.map(({ name, read }) => [name, read()]).filter(([, value]) => value !== undefined));
}

// Its members count only while it is not given as one of its named choices.
function groupControl(path, schema, required, offered) {
  const [own, named] = schema.oneOf ?? [schema];
  const members = makeControls(`${path}.`, { ...own, required: required ? own.required : [] }, offered);
  const choice = named && plainControl(path, { ...schema, enum: named.enum, "x-geomd-type": "choice" }, false);
  const title = element("summary", {}, choice ? `or its ${members.map(({ name }) => name).join(" and ")}` : caption(path, required));
  const fold = element("details", { className: "group", open: required }, title, choice ? "" : help(schema.description), ...members.map(({ view }) => view));
  const read = () => {
    const given = readAll(members);
    return choice?.read() ?? (Object.keys(given).length ? given : undefined);
  };
  return { read, view: element("div", {}, choice?.view ?? "", fold) };
}

function makeControl(path, schema, required, offered) {
  const type = schema["x-geomd-type"];
  if (type === "choices") return checkboxes(path, schema.items.enum, schema.default ?? [], schema.description);
  if (type === "group") return groupControl(path, schema, required, offered);
  if (type === "file") return fileControl(path, schema);
  const isLargeArray = type === "array" && !schema["x-geomd-shapes"]; // such as a mask
  const kinds = schema["x-geomd-kinds"] ?? (isLargeArray ? ["grid"] : null);
  return kinds ? objectControl(path, schema, required, kinds, offered) : plainControl(path, schema, required);
}

function makeControls(prefix, { properties, required = [] }, offered) {
  return Object.entries(properties)
    .filter(([, schema]) => !schema["x-geomd-call-option"])
    .map(([name, schema]) => ({ name, isRequired: required.includes(name), ...makeControl(prefix + name, schema, required.includes(name), offered) }));
}

export function buildForm(operation, container) {
  const offered = [];
  const controls = makeControls("", operation.requestBody.content["application/json"].schema, offered);
  const outputs = operation["x-geomd-outputs"].map((output) => output.name);
  if (outputs.length > 1) controls.push({ name: "outputs", ...checkboxes("outputs", outputs, [], "With none ticked, the method gives its usual ones.") });

  const isMain = ({ name, isRequired }) => isRequired || name === "at" || PROMINENT.has(name);
  const others = controls.filter((control) => !isMain(control)).map(({ view }) => view);
  container.replaceChildren(...controls.filter(isMain).map(({ view }) => view));
  if (others.length) container.append(element("details", { id: "more-fields" }, element("summary", {}, "More fields"), ...others));
  const replace = (handles, by) => container.querySelectorAll("select").forEach((list) => handles.includes(list.value) && (list.value = by));
  return { read: () => readAll(controls), offer: (objects) => offered.forEach((offer) => offer(objects)), replace };
}

// Unfolds and marks the field that an error names, or the closest that the form has.
export function pointAt(form, path) {
  if (!path) return;
  const input = form.querySelector(`[name="${CSS.escape(path)}"], [name^="${CSS.escape(path)}."]`);
  if (!input) return pointAt(form, path.split(".").slice(0, -1).join("."));
  for (let fold = input.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  input.ariaInvalid = true;
  input.focus();
}
