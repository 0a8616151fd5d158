// The same call for a shell and for Python. Neither holds the token: both read GEOMD_TOKEN.
import { holdsFile, partsOf } from "./api.js";

const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function asCurl(server, method, fields, hasToken) {
  const authorization = hasToken ? ' -H "Authorization: Bearer $GEOMD_TOKEN"' : "";
  const part = ([path, value]) =>
    value instanceof File ? `-F ${shellQuoted(`${path}=@${JSON.stringify(value.name)}`)}` : `--form-string ${shellQuoted(`${path}=${value}`)}`;
  const body = holdsFile(fields) ? partsOf(fields).map(part).join(" ") : `-d ${shellQuoted(JSON.stringify(fields))}`;
  return `curl${authorization} ${body} ${shellQuoted(`${server}/v1/${method}`)}`;
}

function pythonValue(value) {
  if (value === null) return "None";
  if (value instanceof File) return `geomd.File(${JSON.stringify(value.name)})`;
  if (typeof value === "boolean") return value ? "True" : "False";
  if (Array.isArray(value)) return `[${value.map(pythonValue).join(", ")}]`;
  if (typeof value !== "object") return JSON.stringify(value);
  const entries = Object.entries(value).map(([key, inner]) => `${JSON.stringify(key)}: ${pythonValue(inner)}`);
  return `{${entries.join(", ")}}`;
}

export function asPython(server, method, fields) {
  const lines = Object.entries(fields).map(([name, value]) => `    ${name}=${pythonValue(value)},\n`);
  const client = `client = geomd.Client(${JSON.stringify(server)})`;
  return `import geomd\n\n${client}\nresult = client.${method}(\n${lines.join("")})\nprint(result.summary)`;
}
