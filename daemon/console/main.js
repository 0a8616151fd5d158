// Wires the console together, and keeps its status and tables fresh.
import { call, page, setToken, token } from "./api.js";
import { button, byId, element, showRows, sizeText } from "./dom.js";
import { buildForm } from "./form.js";
import { downloadResult, showResult } from "./result.js";
import { asCurl, asPython } from "./snippets.js";

const REFRESH_MS = 1000;
const COLMAP_FILE = /^(cameras|images|points3D|rigs|frames)\.(bin|txt)(\.gz)?$/i;

let operations, form;
let objects = [];

// The daemon keeps no names, so the browser remembers what each handle was made from.
const nameOf = (handle) => localStorage.getItem(handle) ?? handle;

// An event handler whose failure is shown.
const reporting = (action) => async (event) => {
  event?.preventDefault();
  byId("problem").hidden = true;
  try {
    await action(event);
  } catch (error) {
    Object.assign(byId("problem"), { hidden: false, textContent: error.message });
  }
  await refresh();
};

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

function showObjects() {
  const cells = (object) => [nameOf(object.handle), object.kind, sizeText(object.bytes), object.resident.join(", ")];
  const buttons = ({ handle }) => [
    button("Show", nameOf(handle), reporting(async () => showResult(nameOf(handle), await call("describe", { object: handle })))),
    button("Delete", nameOf(handle), reporting(() => call("delete", { object: handle }).then(() => localStorage.removeItem(handle)))),
  ];
  showRows(byId("objects"), objects, (object) => object.handle, cells, buttons);
  form.offer(objects, nameOf);
}

function showJobs(jobs) {
  const live = jobs.filter((job) => job.state === "queued" || job.state === "running");
  const cells = (job) => [job.job, job.method, job.stage, element("progress", { value: job.progress })];
  const buttons = ({ job }) => [button("Cancel", job, reporting(() => call("job_cancel", { job })))];
  showRows(byId("jobs"), live, (job) => job.job, cells, buttons);
}

function chooseMethod() {
  const operation = operations.get(byId("method").value);
  byId("method-summary").textContent = operation.summary;
  form = buildForm(operation, byId("fields"));
  form.offer(objects, nameOf);
  objects.filter((object) => object.stored).forEach(form.fill);
}

async function loadMethods() {
  const posts = Object.values((await page("openapi.json")).paths).map((path) => path.post);
  operations = new Map(posts.filter((post) => post?.["x-geomd-computes"]).map((post) => [post.operationId, post]));
  byId("method").replaceChildren(...[...operations.keys()].map((name) => new Option(name)));
  chooseMethod();
}

async function refresh() {
  try {
    showStatus(await page("v1/status"));
    objects = (await call("list")).result.objects;
    if (!operations) await loadMethods();
    showObjects();
    showJobs((await call("job_list", { page_size: 10000 })).result.jobs);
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

async function upload(files) {
  const model = files.filter((file) => COLMAP_FILE.test(file.name));
  const groups = files.filter((file) => !model.includes(file)).map((file) => [file]);
  for (const group of model.length ? [model, ...groups] : groups) {
    const name = group.map((file) => file.name).join(", ");
    const body = new FormData();
    group.forEach((file) => body.append("object", file));
    byId("outcome").textContent = `Sending ${name}`;
    const answer = await call("put", body);
    localStorage.setItem(answer.result.handle, name);
    form.fill(answer.result);
    await showResult(name, answer);
  }
}

async function run() {
  const method = byId("method").value;
  const fields = form.read();
  byId("outcome").textContent = `Running ${method}`;
  const answer = await call(method, { ...fields, keep: method !== "picture" }).catch((error) => {
    byId("outcome").textContent = `${method} gave no result`;
    throw error;
  });
  const source = fields[form.objectFields[0]];
  const name = typeof source === "string" ? `${method} of ${nameOf(source)}` : method;
  if (answer.result?.handle) localStorage.setItem(answer.result.handle, name);
  await showResult(name, answer);
}

const copying = (render) =>
  reporting(async () => {
    const server = new URL(".", location.href).href.slice(0, -1);
    const text = render(server, byId("method").value, form.read(), Boolean(token()));
    Object.assign(byId("snippet"), { hidden: false, textContent: text });
    await navigator.clipboard?.writeText(text).catch(() => {}); // it is on the page either way
  });

byId("sign-in").onsubmit = reporting(() => setToken(byId("token").value.trim()));
byId("method").onchange = chooseMethod;
byId("call").onsubmit = reporting(run);
byId("copy-curl").onclick = copying(asCurl);
byId("copy-python").onclick = copying(asPython);
byId("download").onsubmit = reporting(downloadResult);
byId("files").onchange = reporting(({ target }) => upload([...target.files]).finally(() => (target.value = "")));
document.ondrop = reporting(({ dataTransfer }) => {
  document.body.classList.remove("dragging");
  return upload([...dataTransfer.files]);
});
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");

for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
