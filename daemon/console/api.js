// Calls of the daemon. The token lasts as long as the browser's tab.

export const token = () => sessionStorage.getItem("token");
export const setToken = (text) => sessionStorage.setItem("token", text);

async function send(path, options = {}) {
  const headers = { "Geomd-Summary": "whole", ...(token() && { Authorization: `Bearer ${token()}` }) };
  const response = await fetch(path, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The daemon does not answer.");
  });
  if (response.ok) return response;
  const { code, message, field } = await response.json().catch(() => ({ message: `The server answers ${response.status}.` }));
  throw Object.assign(new Error(message), { code, field });
}

export const page = async (path) => (await send(path)).json();

export const holdsFile = (value) => value instanceof File || (value instanceof Object && Object.values(value).some(holdsFile));

// The parts of a multipart body: dotted paths, each with a file or with JSON text.
export function partsOf(fields, prefix = "") {
  return Object.entries(fields).flatMap(([name, value]) => {
    if (value === undefined) return [];
    if (!holdsFile(value)) return [[prefix + name, JSON.stringify(value)]];
    return value instanceof File || Array.isArray(value) ? [value].flat().map((file) => [prefix + name, file]) : partsOf(value, `${prefix}${name}.`);
  });
}

// With `format`, the answer has `file` and `name` in place of `result`. Aborting `signal` cancels the call.
export async function call(method, fields = {}, signal = null) {
  const body = holdsFile(fields) ? new FormData() : JSON.stringify(fields);
  if (body instanceof FormData) partsOf(fields).forEach((part) => body.append(...part));
  const response = await send(`v1/${method}`, { method: "POST", body, signal });
  const report = response.headers.get("Geomd-Summary");
  if (!report) return response.json();
  const name = response.headers.get("Content-Disposition").match(/"(.*)"/)[1];
  const content = await response.blob();
  const end = content.size - Number(response.headers.get("Geomd-Summary-Bytes")); // a long summary follows the file
  return { ...JSON.parse((await content.slice(end).text()) || report), name, file: content.slice(0, end, content.type) };
}

// All pages of `list` or `job_list`.
export async function listAll(method, key, pageToken) {
  const { result } = await call(method, { page_size: 10000, page_token: pageToken });
  return result.next_page_token ? result[key].concat(await listAll(method, key, result.next_page_token)) : result[key];
}
