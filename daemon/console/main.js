// Wires the console together, and keeps its status and lists fresh.
import { call, listAll, page, setToken, token } from "./api.js";
import { button, byId, element, showRows, sizeText } from "./dom.js";
import { droppedGroups, groupFiles } from "./files.js";
import { buildForm, parse, pointAt } from "./form.js";
import { labelled, showObjects } from "./objects.js";
import { clearResult, download, showResult, showWarnings } from "./result.js";
import { asCurl, asPython } from "./snippets.js";

const REFRESH_MS = 1000;
const MAIN_METHODS = ["inspect", "sky_view", "sunlight", "bundle_adjust"];
const FILE_OPTIONS = { crs: "string", units: "string", up: "string", spacing: "array", columns: "string", lod: "number" };

let operations, form, shownHandle, rereadable;
let objects = [];
const answers = new Map(); // by handle: the one that it came with in this tab, with its `request` or its `group` of files

const objectOf = (handle) => objects.find((object) => object.handle === handle);
const labelOf = (handle) => objectOf(handle)?.label ?? handle;

// An event handler whose failure is shown. Its button waits meanwhile.
const reporting = (action) => async (event) => {
  event?.preventDefault?.();
  const pressed = event?.submitter ?? (event?.currentTarget instanceof HTMLButtonElement ? event.currentTarget : {});
  if (pressed.ariaDisabled) return;
  pressed.ariaDisabled = byId("problem").hidden = true;
  document.querySelectorAll("[aria-invalid]").forEach((input) => (input.ariaInvalid = null));
  try {
    await action(event);
  } catch (error) {
    Object.assign(byId("problem"), { hidden: false, textContent: error.message });
  }
  pressed.ariaDisabled = null;
  await refresh();
};

// ---- The daemon's state ----

function showStatus(status) {
  byId("device").textContent = `${status.version} on ${status.device_name}; ${status.queue_depth} queued`;
  byId("device").title = status.device_reason;
  const { device_memory, host_memory, disk } = status.limits;
  const meters = [
    ["device", status.used_bytes, device_memory],
    ["host", status.host_used_bytes, host_memory],
    ["disk", status.disk_used_bytes, disk],
  ].map(([name, value, max]) => {
    const meter = element("meter", { max, value, ariaLabel: name });
    return element("span", {}, `${name} `, meter, ` ${sizeText(value)} of ${sizeText(max)}`);
  });
  byId("meters").replaceChildren(...meters);
}

function showJobs(jobs) {
  const live = jobs.filter((job) => job.state === "queued" || job.state === "running");
  showRows(byId("jobs"), live, ({ job }) => job, ({ job, method }) => {
    const stage = element("small"), bar = element("progress");
    const cancel = button("Cancel", job, reporting(() => call("job_cancel", { job })));
    const update = (now) => ([stage.textContent, bar.value] = [now.stage, now.progress]);
    return Object.assign(element("li", { title: job }, element("span", {}, element("b", {}, method), " ", stage, bar), cancel), { update });
  });
}

async function loadMethods() {
  const posts = Object.values((await page("openapi.json")).paths).map((path) => path.post);
  operations = new Map(posts.filter((post) => post?.["x-geomd-computes"]).map((post) => [post.operationId, post]));
  const group = (label, names) => element("optgroup", { label }, ...names.map((name) => new Option(`${name}: ${operations.get(name).summary.replaceAll("`", "")}`, name)));
  const others = [...operations.keys()].filter((name) => !MAIN_METHODS.includes(name)).sort();
  byId("method").replaceChildren(new Option("Choose a method", ""), group("Whole jobs", MAIN_METHODS), group("Other methods", others));
}

async function refreshObjects() {
  objects = labelled(await listAll("list", "objects"));
  showObjects(objects, (handle) => handle === shownHandle, (handle) => answers.get(handle)?.summary?.warnings ?? [], reporting(open));
  form?.offer(objects);
}

async function refresh() {
  try {
    showStatus(await page("v1/status"));
    if (!operations) await loadMethods();
    await refreshObjects();
    showJobs(await listAll("job_list", "jobs"));
    byId("sign-in").hidden = true;
    byId("console").hidden = false;
  } catch (error) {
    const needsToken = error.code === "unauthenticated";
    byId("device").textContent = needsToken && !token() ? "" : error.message;
    if (!needsToken || !byId("sign-in").hidden) return;
    byId("sign-in").hidden = false;
    byId("console").hidden = true;
    byId("token").focus();
  }
}

// ---- Objects ----

function offerRereading(group) {
  rereadable = group;
  Object.assign(byId("reread"), { hidden: !group, textContent: `Read ${group?.name} again` });
}

// `more` are warnings from elsewhere that belong beside it.
async function show(answer, title, more = []) {
  shownHandle = answer.result?.handle;
  if (shownHandle) answers.set(shownHandle, answer);
  await refreshObjects();
  if (shownHandle !== answer.result?.handle) return; // the user has moved on
  offerRereading(answer.group);
  byId("store").hidden = objectOf(shownHandle)?.stored;
  const drawn = showResult(title ?? labelOf(shownHandle), answer);
  showWarnings(more);
  await drawn;
}

const open = (handle) => show(answers.get(handle) ?? { result: objectOf(handle) });

// They count for one upload only, since a forgotten `crs` would misplace the next file.
function takeFileOptions() {
  const inputs = byId("file-options").elements;
  const given = Object.entries(FILE_OPTIONS).map(([name, type]) => [name, parse(name, type, inputs[name].value.trim())]);
  byId("file-options").reset();
  byId("file-options").firstElementChild.open = false;
  return given.filter(([, value]) => value !== undefined);
}

// One file that cannot be read does not stop the others.
async function upload(groups) {
  const options = takeFileOptions(), suffix = options.length ? ` (${options.map((option) => option.join(" ")).join(", ")})` : "";
  const added = [], failures = [];
  for (const group of groups) {
    byId("sending").textContent = `Reading ${group.name}…`;
    const name = new TextDecoder().decode(new TextEncoder().encode(group.name + suffix).slice(0, 250));
    await call("put", { object: { file: group.files, ...Object.fromEntries(options) }, name }).then(
      (answer) => answers.set(answer.result.handle, added[added.push({ ...answer, group }) - 1]),
      (error) => failures.push({ error, group }),
    );
  }
  byId("sending").textContent = "";
  const earlier = added.slice(0, -1).flatMap(({ summary, group }) => summary.warnings.map((warning) => `${group.name}: ${warning}`));
  if (added.length) await show(added.at(-1), null, earlier);
  if (!failures.length) return;
  const { error, group } = failures.at(-1);
  offerRereading(group);
  pointAt(byId("file-options"), error.field?.split(".").at(-1));
  throw new Error(failures.map((failure) => failure.error.message.replace(/^object(\.file)?: /, "")).join("\n"));
}

// The new reading takes the place of earlier ones in the form.
async function readAgain(group) {
  const earlier = [...answers.keys()].filter((handle) => answers.get(handle).group === group);
  await upload([group]);
  if (answers.get(shownHandle)?.group === group) form?.replace(earlier, shownHandle);
}

async function store() {
  const kept = shownHandle, answer = await call("put", { object: kept });
  await call("delete", { object: kept });
  await show({ ...answers.get(kept), result: answer.result }, null, answer.summary.warnings);
}

async function remove() {
  if (objectOf(shownHandle)?.stored && !confirm(`Delete ${labelOf(shownHandle)}, for everyone who uses it?`)) return;
  await call("delete", { object: shownHandle });
  answers.delete(shownHandle);
  shownHandle = null;
  offerRereading(null);
  clearResult("Deleted");
}

// ---- Calls ----

function chooseMethod() {
  const operation = operations.get(byId("method").value);
  byId("call-body").hidden = !operation;
  byId("snippet").hidden = true;
  byId("method-summary").textContent = operation?.summary.replaceAll("`", "") ?? "";
  form = operation && buildForm(operation, byId("fields"));
  form?.offer(objects);
}

// A file option is given when its file is read, so an error that asks for one leads there. If it asks for that of
// several fields, it leads to the first that still lacks it.
function explain(error, fields) {
  const [blamed, option] = error.field?.split(".") ?? [];
  const asked = [blamed, ...Object.keys(fields).filter((name) => error.message.includes(`\`${name}.${option}\``))];
  const field = asked.find((name) => !answers.get(fields[name])?.summary?.[option]) ?? blamed;
  if (!Object.hasOwn(FILE_OPTIONS, option) || !objectOf(fields[field])) return pointAt(byId("call"), error.field);
  offerRereading(answers.get(fields[field])?.group);
  pointAt(byId("file-options"), option);
  error.message += `\nGive ${option} under "File options", and read ${labelOf(fields[field])} again.`;
}

async function run() {
  const method = byId("method").value;
  let fields = {};
  byId("run").textContent = "Running…";
  try {
    fields = form.read();
    const keep = !["picture", "statistics"].includes(method); // which give only a file, or figures
    const answer = await call(method, { ...fields, keep });
    reporting(() => show({ ...answer, request: { method, fields } }, keep ? null : method))(); // Run need not wait for the view
  } catch (error) {
    explain(error, fields);
    throw error;
  } finally {
    byId("run").textContent = "Run";
  }
}

const copying = (render) =>
  reporting(async () => {
    const server = new URL(".", location.href).href.slice(0, -1);
    const text = render(server, byId("method").value, form.read(), Boolean(token()));
    Object.assign(byId("snippet"), { hidden: false, textContent: text });
    await navigator.clipboard?.writeText(text).catch(() => {}); // it is on the page either way
  });

const nameOf = (handle) => objectOf(handle)?.name ?? labelOf(handle);

byId("sign-in").onsubmit = reporting(() => setToken(byId("token").value.trim()));
byId("method").onchange = chooseMethod;
byId("call").onsubmit = reporting(run);
byId("copy-curl").onclick = copying(asCurl);
byId("copy-python").onclick = copying(asPython);
byId("actions").onsubmit = reporting(() => download(nameOf(shownHandle), "get", { object: shownHandle, format: byId("format").value }));
byId("report").onclick = reporting(() => download(nameOf(shownHandle), "inspect", { ...answers.get(shownHandle).request.fields, format: "html" }));
byId("store").onclick = reporting(store);
byId("delete").onclick = reporting(remove);
byId("file-options").onsubmit = reporting(() => rereadable && readAgain(rereadable));
byId("files").onchange = reporting(({ target }) => {
  const groups = groupFiles([...target.files]);
  target.value = "";
  return upload(groups);
});
document.ondrop = (event) => {
  document.body.classList.remove("dragging");
  if (event.target.matches?.("#call [type=file]")) return; // that field takes it
  reporting(async () => upload(await droppedGroups(event.dataTransfer)))(event);
};
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");

for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
