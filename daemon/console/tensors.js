// Reads an object from a safetensors file.

const TYPES = {
  BOOL: Uint8Array, U8: Uint8Array, I8: Int8Array, U16: Uint16Array, I16: Int16Array,
  U32: Uint32Array, I32: Int32Array, I64: BigInt64Array, F32: Float32Array, F64: Float64Array,
};

// Gives its `attributes`, and `find(name)`: an array's `dtype`, its flat `data`, and the `width` of each entry.
export function readObject(buffer) {
  const length = Number(new DataView(buffer).getBigUint64(0, true));
  const { __metadata__, ...tensors } = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 8, length)));
  const attributes = JSON.parse(__metadata__.json);
  const find = (name) => {
    if (!Object.hasOwn(tensors, name)) return Array.isArray(attributes[name]) ? { dtype: "text", data: attributes[name], width: 1 } : null;
    const { dtype, shape, data_offsets: [begin, end] } = tensors[name];
    const data = new TYPES[dtype](buffer, 8 + length + begin, (end - begin) / TYPES[dtype].BYTES_PER_ELEMENT);
    return { dtype, data, width: shape.slice(1).reduce((product, size) => product * size, 1) };
  };
  return { attributes, find };
}

export const entryOf = ({ data, width }, row) => Array.from(data.slice(row * width, (row + 1) * width));
