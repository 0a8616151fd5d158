// What lies under the pointer. Each search gives the `sites` there with their `weights`, and any `element`; or null.

const REACH_PIXELS = 8;

// Right and down of the pointer, in pixels, and the depth.
export function aroundPointer(places, projection, x, y) {
  const m = projection.elements, spots = new Float64Array(places.length), pointer = [x, y, 0];
  for (let at = 0; at < places.length; at += 3)
    for (let k = 0; k < 3; k++)
      spots[at + k] = m[k] * places[at] + m[4 + k] * places[at + 1] + m[8 + k] * places[at + 2] + m[12 + k] - pointer[k];
  return spots;
}

// The foremost of the points that cover the pointer, or else the closest.
export function pickPoint(spots, radius) {
  let best = -1, bestMiss = REACH_PIXELS;
  for (let at = 0; at < spots.length; at += 3) {
    const miss = Math.max(Math.sqrt(spots[at] ** 2 + spots[at + 1] ** 2) - radius, 0);
    if (miss < bestMiss || (miss === bestMiss && spots[at + 2] < spots[best + 2])) [best, bestMiss] = [at, miss];
  }
  return best < 0 ? null : { sites: [best / 3], weights: [1] };
}

const pixelsTo = (spots, site) => Math.hypot(spots[3 * site], spots[3 * site + 1]);
const closest = (spots, sites) => sites.reduce((one, other) => (pixelsTo(spots, other) < pixelsTo(spots, one) ? other : one));

// The place on the foremost face. It snaps to a corner that is close, and with `cornersOnly` to the closest.
export function pickFace(spots, faces, cornersOnly) {
  const side = (from, to) => spots[3 * from] * spots[3 * to + 1] - spots[3 * from + 1] * spots[3 * to];
  let best = null, bestDepth = Infinity;
  for (let at = 0; at < faces.length; at += 3) {
    const a = faces[at], b = faces[at + 1], c = faces[at + 2], area = side(b, c) + side(c, a) + side(a, b);
    const u = side(b, c) / area, v = side(c, a) / area, w = 1 - u - v;
    const depth = u * spots[3 * a + 2] + v * spots[3 * b + 2] + w * spots[3 * c + 2];
    if (Math.min(u, v, w) >= -1e-9 && depth < bestDepth) [best, bestDepth] = [{ element: at / 3, sites: [a, b, c], weights: [u, v, w] }, depth];
  }
  const corner = best && closest(spots, best.sites);
  return best && (cornersOnly || pixelsTo(spots, corner) < REACH_PIXELS) ? { ...best, sites: [corner], weights: [1] } : best;
}

// The closer end of the closest segment.
export function pickSegment(spots, segments) {
  let best = null, bestMiss = REACH_PIXELS;
  for (let at = 0; at < segments.length; at += 2) {
    const a = 3 * segments[at], b = 3 * segments[at + 1], dx = spots[b] - spots[a], dy = spots[b + 1] - spots[a + 1];
    const share = Math.min(Math.max(-(spots[a] * dx + spots[a + 1] * dy) / (dx * dx + dy * dy) || 0, 0), 1);
    const miss = Math.hypot(spots[a] + share * dx, spots[a + 1] + share * dy);
    if (miss < bestMiss) [best, bestMiss] = [{ sites: [closest(spots, [a / 3, b / 3])], weights: [1] }, miss];
  }
  return best;
}
