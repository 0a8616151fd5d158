// A method's form, made from its operation in the OpenAPI document.
import { element } from "./dom.js";

const takesObject = (schema) => "x-geomd-kinds" in schema;
const help = (text) => element("p", { className: "help" }, text.replaceAll("`", ""));

function checkboxes(name, choices, checked) {
  const boxes = choices.map((value) => element("input", { type: "checkbox", value, checked: checked.includes(value) }));
  const labels = boxes.map((box) => element("label", {}, box, ` ${box.value}`));
  const read = () => {
    const chosen = boxes.filter((box) => box.checked).map((box) => box.value);
    return String(chosen) === String(checked) ? undefined : chosen;
  };
  return { name, read, view: element("fieldset", {}, element("legend", {}, name), ...labels) };
}

function parse(name, schema, text) {
  const type = schema["x-geomd-type"];
  if (text === "") return undefined;
  if (type === "string" || type === "choice") return text;
  if (!/^[[{]/.test(text) && ["array", "labels"].includes(type) && text.includes(",")) text = `[${text}]`;
  try {
    return JSON.parse(text);
  } catch (error) {
    if (/^[[{]/.test(text)) throw new Error(`${name}: ${error.message}`);
    return Number.isNaN(Number(text)) ? text : Number(text);
  }
}

function control(name, schema, required) {
  if (schema["x-geomd-type"] === "choices") return checkboxes(name, schema.items.enum, schema.default ?? []);
  const choices = schema.enum ?? (schema.type === "boolean" ? ["true", "false"] : null);
  const fallback = "default" in schema ? `default: ${JSON.stringify(schema.default).replaceAll('"', "")}` : "";
  const input = choices
    ? element("select", { name, required }, new Option(fallback, ""), ...choices.map((choice) => new Option(choice)))
    : element("input", { name, required, placeholder: fallback, autocomplete: "off", spellcheck: false });
  const handles = element("datalist", { id: `handles-${name}` });
  if (takesObject(schema)) {
    input.placeholder = `the handle of a ${schema["x-geomd-kinds"].join(" or ")}, or JSON`;
    input.setAttribute("list", handles.id);
  }
  const view = element("div", {}, element("label", {}, name, input), handles, help(schema.description));
  return { name, schema, input, handles, view, read: () => parse(name, schema, input.value.trim()) };
}

export function buildForm(operation, container) {
  const { properties, required } = operation.requestBody.content["application/json"].schema;
  const controls = Object.entries(properties)
    .filter(([, schema]) => !schema["x-geomd-call-option"])
    .map(([name, schema]) => control(name, schema, required.includes(name)));
  const outputs = operation["x-geomd-outputs"].map((output) => output.name);
  if (outputs.length > 1) controls.push(checkboxes("outputs", outputs, outputs.slice(0, 1)));

  const isMain = (each) => each.input?.required || (each.schema && takesObject(each.schema));
  const others = controls.filter((each) => !isMain(each)).map((each) => each.view);
  container.replaceChildren(...controls.filter(isMain).map((each) => each.view));
  if (others.length) container.append(element("details", {}, element("summary", {}, "More fields"), ...others));

  const accepting = (kind) => controls.filter((each) => each.schema?.["x-geomd-kinds"]?.includes(kind));
  return {
    read: () => Object.fromEntries(controls.map((each) => [each.name, each.read()]).filter(([, v]) => v !== undefined)),
    objectFields: controls.filter((each) => each.schema && takesObject(each.schema)).map((each) => each.name),

    // Suggests the objects that each field could take.
    offer(objects, nameOf) {
      for (const { schema, handles } of controls.filter((each) => each.schema && takesObject(each.schema))) {
        const fitting = objects.filter((object) => schema["x-geomd-kinds"].includes(object.kind));
        const listed = String(fitting.map((object) => object.handle));
        if (handles.dataset.listed === listed) continue;
        handles.dataset.listed = listed;
        handles.replaceChildren(...fitting.map((object) => new Option(nameOf(object.handle), object.handle)));
      }
    },

    // Puts an object into the first required field that is empty and could take it.
    fill({ kind, handle }) {
      const empty = accepting(kind).find(({ input }) => input.required && !input.value);
      if (empty) empty.input.value = handle;
    },
  };
}
