// Calls of the daemon. The token lasts as long as the browser's tab.

export const token = () => sessionStorage.getItem("token");
export const setToken = (text) => sessionStorage.setItem("token", text);

async function send(path, options = {}) {
  const headers = { "Geomd-Summary": "whole", ...(token() && { Authorization: `Bearer ${token()}` }) };
  const response = await fetch(path, { ...options, headers });
  if (response.ok) return response;
  const { code, message } = await response.json();
  throw Object.assign(new Error(message), { code });
}

export const page = async (path) => (await send(path)).json();

// `fields` is a message or a FormData. With `format`, the answer has `file` and `name` in place of `result`.
export async function call(method, fields = {}) {
  const body = fields instanceof FormData ? fields : JSON.stringify(fields);
  const response = await send(`v1/${method}`, { method: "POST", body });
  const report = response.headers.get("Geomd-Summary");
  if (!report) return response.json();
  const name = response.headers.get("Content-Disposition").match(/"(.*)"/)[1];
  const content = await response.blob();
  const end = content.size - Number(response.headers.get("Geomd-Summary-Bytes")); // a long summary follows the file
  return { ...JSON.parse((await content.slice(end).text()) || report), name, file: content.slice(0, end, content.type) };
}
