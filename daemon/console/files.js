// Which of the files that a user gives belong together. Each group has a `name` and its `files`.

const COLMAP_FILE = /^(cameras|images|points3D|rigs|frames)\.(bin|txt)(\.gz)?$/i;
const SIDECAR = /\.(tfw|tifw|tiffw|pgw|pngw|wld|prj|aux\.xml)$/i;

const stemOf = (name) => name.replace(/(\.[^.]*)?(\.gz)?$/i, "");

// Of a folder that holds a COLMAP model, only the model is taken.
export function groupFiles(files, folder) {
  const model = files.filter(({ name }) => COLMAP_FILE.test(name));
  const models = model.length ? [{ name: folder ?? "COLMAP model", files: model }] : [];
  if (folder && model.length) return models;
  const others = files.filter((file) => !model.includes(file) && !(folder && file.name.startsWith(".")));
  const sidecars = others.filter(({ name }) => SIDECAR.test(name));
  const groups = others.filter((file) => !sidecars.includes(file)).map((leader) => {
    const own = sidecars.filter(({ name }) => [leader.name, stemOf(leader.name)].includes(name.replace(SIDECAR, "")));
    return { name: leader.name, files: [leader, ...own] };
  });
  const strays = sidecars.filter((file) => !groups.some((group) => group.files.includes(file)));
  return [...models, ...groups, ...strays.map((file) => ({ name: file.name, files: [file] }))];
}

// A folder gives the files that are directly in it. Where there are none, those of its folders.
async function folderGroups(folder, name = folder.name) {
  const reader = folder.createReader(), entries = [];
  for (let batch; (batch = await new Promise((...settle) => reader.readEntries(...settle))).length; ) entries.push(...batch);
  const files = await Promise.all(entries.filter((entry) => entry.isFile).map((entry) => new Promise((...settle) => entry.file(...settle))));
  if (files.length) return groupFiles(files, name);
  return (await Promise.all(entries.map((inner) => folderGroups(inner, `${name}/${inner.name}`)))).flat();
}

export async function droppedGroups({ items }) {
  const dropped = [...items].filter(({ kind }) => kind === "file").map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const files = dropped.filter(([entry]) => !entry?.isDirectory).map(([, file]) => file);
  const folders = dropped.filter(([entry]) => entry?.isDirectory).map(([entry]) => folderGroups(entry));
  return [...groupFiles(files), ...(await Promise.all(folders)).flat()];
}
