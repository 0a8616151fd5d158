// Draws with three.js, in parallel projection, so that one scale bar holds for the whole picture.
//
// A graphics card has only float32, in which map coordinates are half a metre apart. So it gets "places": true lengths
// with z up, counted from the middle of the object and divided by its radius, all worked out in float64.
import "./three.js";

const NEAR = -9, FAR = 15, STANDOFF = 3; // in radii

const VERTEX_SHADER = `
  attribute vec3 paint;
  uniform float pointSize;
  varying vec3 painted, seen;
  void main() {
    painted = paint;
    seen = mat3(viewMatrix) * position;
    gl_Position = projectionMatrix * viewMatrix * vec4(position, 1.0);
    gl_PointSize = pointSize;
  }`;

// On a scale, a paint is a share of the ramp and whether it is missing. So a face blends values, not colours.
const FRAGMENT_SHADER = `
  uniform sampler2D ramp;
  uniform bool onScale;
  uniform float pointSize, pixelsPerRadius;
  varying vec3 painted, seen;
  void main() {
    vec3 color = painted;
    if (onScale) color = painted.y > 0.5 ? vec3(0.6) : texture2D(ramp, vec2(painted.x, 0.5)).rgb;
    #ifdef FACES
      vec3 normal = normalize(cross(dFdx(seen) * pixelsPerRadius, dFdy(seen) * pixelsPerRadius));
      color *= min(0.4 + 0.45 * max(dot(normal, vec3(-0.48, 0.64, 0.6)), 0.0) + 0.25 * abs(normal.z), 1.0);
    #endif
    #ifdef POINTS
      if (pointSize > 2.5 && length(gl_PointCoord - 0.5) > 0.5) discard;
    #endif
    gl_FragColor = vec4(color, 1.0);
  }`;

// Eye-dome lighting (Boucheny 2009) gives relief to points that have no normals: a pixel darkens beside nearer ones.
const RELIEF_SHADER = `
  uniform sampler2D colors, depths;
  uniform vec2 reach;
  uniform float slopePerDepth;
  varying vec2 spot;
  void main() {
    vec4 color = texture2D(colors, spot);
    float depth = texture2D(depths, spot).r, hidden = 0.0;
    for (int i = 0; i < 8; i++) {
      vec2 toward = vec2(cos(0.7854 * float(i)), sin(0.7854 * float(i)));
      hidden += clamp((depth - texture2D(depths, spot + reach * toward).r) * slopePerDepth, 0.0, 5.0);
    }
    gl_FragColor = vec4(color.rgb * exp(-0.03 * hidden), color.a);
  }`;

function makeRelief() {
  const target = new THREE.WebGLRenderTarget(1, 1, { minFilter: THREE.NearestFilter, stencilBuffer: false });
  target.depthTexture = new THREE.DepthTexture(1, 1, THREE.UnsignedIntType);
  const uniforms = {
    colors: { value: target.texture }, depths: { value: target.depthTexture },
    reach: { value: new THREE.Vector2() }, slopePerDepth: { value: 0 },
  };
  const vertexShader = "varying vec2 spot; void main() { spot = uv; gl_Position = vec4(position, 1.0); }";
  const material = new THREE.ShaderMaterial({ uniforms, vertexShader, fragmentShader: RELIEF_SHADER });
  const screen = Object.assign(new THREE.Mesh(new THREE.PlaneBufferGeometry(2, 2), material), { frustumCulled: false });
  return { target, uniforms, scene: new THREE.Scene().add(screen) };
}

// The `places` of the sites, and what goes between them and the object's coordinates.
export function placeObject(positions, { to_view: toView, low, high }) {
  const radius = Math.hypot(...high.map((end, axis) => end - low[axis])) / 2 || 1;
  const rows = toView.slice(0, 3).map((row, axis) => [...row.slice(0, 3), row[3] - (low[axis] + high[axis]) / 2]);
  const along = (row, x, y, z) => (row[0] * x + row[1] * y + row[2] * z + row[3]) / radius;
  const { data, width } = positions;
  const places = new Float32Array((data.length / width) * 3);
  for (let from = 0, to = 0; from < data.length; from += width)
    for (let axis = 0; axis < 3; axis++) places[to++] = along(rows[axis], data[from], data[from + 1], width > 2 ? data[from + 2] : 0);
  return {
    places, radius,
    halfSize: high.map((end, axis) => (end - low[axis]) / 2 / radius),
    placeOf: ([x, y, z = 0]) => new THREE.Vector3(...rows.map((row) => along(row, x, y, z))),
    turned: ([x, y, z]) => new THREE.Vector3(...rows.map((row) => row[0] * x + row[1] * y + row[2] * z)).normalize(),
  };
}

// How far apart points are, from the area of the cubes that they occupy. The cubes shrink until each holds only a few.
function pointSpacing(places) {
  const count = places.length / 3, stride = Math.ceil(count / 50000);
  for (let across = 1; ; across *= 2) {
    const cubes = new Set(), cube = (at) => Math.floor(places[at] * across);
    for (let at = 0; at < places.length; at += 3 * stride) cubes.add((cube(at) * 4096 + cube(at + 1)) * 4096 + cube(at + 2));
    if (cubes.size * 16 > count / stride || across === 2048) return Math.sqrt(cubes.size / count) / across;
  }
}

// A sample of what must be in sight, which leaves out the strays.
function framedPlaces({ places, halfSize, placeOf }, cameras = []) {
  const stride = 3 * Math.ceil(places.length / 3 / 30000), sample = cameras.map(({ centre }) => placeOf(centre));
  for (let at = 0; at < places.length; at += stride) sample.push(new THREE.Vector3().fromArray(places, at));
  return sample.filter((place) => halfSize.every((half, axis) => Math.abs(place.getComponent(axis)) <= half + 1e-3));
}

// Each is a pyramid with its tip at the camera's centre, and a roof on the image's top edge.
function cameraLines(cameras, { placeOf, turned }) {
  const depth = Math.min(Math.max(0.25 / Math.sqrt(cameras.length), 0.012), 0.06);
  const outline = [[-0.6, -0.4], [0.6, -0.4], [0.6, 0.4], [-0.6, 0.4]];
  const ends = cameras.flatMap(({ to_world: toWorld }) => {
    const column = (index) => toWorld.slice(0, 3).map((row) => row[index]);
    const tip = placeOf(column(3)), [right, down, forward] = [0, 1, 2].map((index) => turned(column(index)));
    const corner = ([x, y]) => forward.clone().addScaledVector(right, x).addScaledVector(down, y).multiplyScalar(depth).add(tip);
    const corners = outline.map(corner), ridge = corner([0, -0.65]);
    return [...corners.flatMap((each, k) => [tip, each, each, corners[(k + 1) % 4]]), corners[0], ridge, ridge, corners[1]];
  });
  return new THREE.LineSegments(new THREE.BufferGeometry().setFromPoints(ends), new THREE.LineBasicMaterial({ color: 0xd93025 }));
}

// `elements` are the faces or segments, or null for points. Each gets corners of its own, so that it can have a colour.
export function openScene(canvas, placed, elements, cameras, onDrawn) {
  const renderer = new THREE.WebGLRenderer({ canvas, alpha: true, antialias: Boolean(elements || cameras), preserveDrawingBuffer: true });
  const camera = new THREE.OrthographicCamera(-1, 1, 1, -1, NEAR, FAR);
  camera.up.set(0, 0, 1);
  const controls = Object.assign(new THREE.OrbitControls(camera, canvas), { screenSpacePanning: true, zoomSpeed: 2.5 });

  const atCorners = (triples, perElement) => {
    if (!elements) return triples;
    const spread = new Float32Array(3 * elements.data.length);
    elements.data.forEach((site, corner) => {
      const from = 3 * (perElement ? Math.floor(corner / elements.width) : site);
      for (let k = 0; k < 3; k++) spread[3 * corner + k] = triples[from + k];
    });
    return spread;
  };
  const geometry = new THREE.BufferGeometry().setAttribute("position", new THREE.BufferAttribute(atCorners(placed.places), 3));
  geometry.setAttribute("paint", new THREE.BufferAttribute(new Float32Array(geometry.attributes.position.array.length), 3));
  geometry.boundingSphere = new THREE.Sphere(new THREE.Vector3(), Infinity); // which three.js cannot work out with NaN
  const uniforms = { ramp: { value: null }, onScale: { value: false }, pointSize: { value: 1 }, pixelsPerRadius: { value: 1 } };
  const [Shape, define] = !elements ? [THREE.Points, "POINTS"] : elements.width === 3 ? [THREE.Mesh, "FACES"] : [THREE.LineSegments, "LINES"];
  const material = new THREE.ShaderMaterial({
    uniforms, vertexShader: VERTEX_SHADER, fragmentShader: FRAGMENT_SHADER, defines: { [define]: 1 },
    side: THREE.DoubleSide, extensions: { derivatives: true },
  });
  const scene = new THREE.Scene().add(new Shape(geometry, material));
  if (cameras) scene.add(cameraLines(cameras, placed));
  const relief = elements || cameras ? null : makeRelief();
  const spacing = elements ? 0 : pointSpacing(placed.places);

  let pointScale = 1, frame = 0;
  const pixelsPerRadius = () => (camera.zoom * canvas.clientHeight) / 2;
  const pointPixels = () => pointScale * Math.min(Math.max(1.5 * spacing * pixelsPerRadius(), 1.5), cameras ? 2.5 : 12);

  function draw() {
    frame = 0;
    const ratio = Math.min(devicePixelRatio, 2), [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * ratio));
    if (!width || !height) return;
    if (canvas.width !== width || canvas.height !== height) renderer.setSize(width, height, false);
    Object.assign(camera, { left: -width / height, right: width / height }).updateProjectionMatrix();
    uniforms.pointSize.value = pointPixels() * ratio;
    uniforms.pixelsPerRadius.value = pixelsPerRadius();
    relief?.target.setSize(width, height);
    renderer.setRenderTarget(relief?.target ?? null);
    renderer.render(scene, camera);
    if (relief) {
      const reach = Math.max(0.6 * pointPixels(), 1.2);
      relief.uniforms.reach.value.set(reach / canvas.clientWidth, reach / canvas.clientHeight);
      relief.uniforms.slopePerDepth.value = ((FAR - NEAR) * pixelsPerRadius()) / Math.max(reach, 2);
      renderer.setRenderTarget(null);
      renderer.render(relief.scene, camera);
    }
    onDrawn();
  }
  const redraw = () => (frame ||= requestAnimationFrame(draw));
  const resizing = new ResizeObserver(redraw);
  resizing.observe(canvas);
  controls.addEventListener("change", redraw);
  canvas.addEventListener("webglcontextrestored", redraw);
  // In a notebook the wheel scrolls the page, until the view is clicked.
  canvas.parentElement.addEventListener("wheel", () => (controls.enableZoom = window === top || document.hasFocus()), true);
  canvas.addEventListener("touchstart", () => (controls.enableZoom = true), true);

  const framed = framedPlaces(placed, cameras);
  return {
    pixelsPerRadius, pointPixels,

    // From a place to pixels right and down of the canvas's corner, and a depth.
    projection() {
      camera.updateMatrixWorld();
      const scale = pixelsPerRadius();
      const toPixels = new THREE.Matrix4().makeScale(scale, -scale, -1).setPosition(canvas.clientWidth / 2, canvas.clientHeight / 2, 0);
      return toPixels.multiply(camera.matrixWorldInverse);
    },

    // `paints` has three numbers for each site or element. `ramp` is red, green, blue, … if they are on a scale.
    paint(paints, perElement, ramp) {
      geometry.attributes.paint.copyArray(atCorners(paints, perElement)).needsUpdate = true;
      uniforms.ramp.value?.dispose();
      uniforms.ramp.value = ramp ? new THREE.DataTexture(Uint8Array.from(ramp), ramp.length / 3, 1, THREE.RGBFormat) : null;
      uniforms.onScale.value = Boolean(ramp);
      redraw();
    },

    // Shows all of it, from so many degrees clockwise of north, and above the horizontal.
    look(azimuth, elevation) {
      const [around, above] = [azimuth, Math.min(elevation, 89.999)].map(THREE.Math.degToRad);
      controls.target.set(0, 0, 0);
      camera.position.set(Math.sin(around) * Math.cos(above), Math.cos(around) * Math.cos(above), Math.sin(above)).multiplyScalar(STANDOFF);
      controls.update();
      camera.updateMatrixWorld();
      const box = new THREE.Box3().setFromPoints(framed.map((place) => place.clone().applyMatrix4(camera.matrixWorldInverse)));
      const size = box.getSize(new THREE.Vector3());
      box.getCenter(controls.target).applyMatrix4(camera.matrixWorld);
      camera.position.add(controls.target);
      camera.zoom = 1.72 / (Math.max((size.x * canvas.clientHeight) / canvas.clientWidth || 0, size.y) || 2);
      controls.update();
      redraw();
    },

    zoomTo(place) {
      camera.position.add(place).sub(controls.target);
      controls.target.copy(place);
      camera.zoom *= 2;
      controls.update();
      redraw();
    },

    scalePoints(scale) {
      pointScale = scale;
      redraw();
    },

    close() {
      cancelAnimationFrame(frame);
      resizing.disconnect();
      controls.dispose();
      renderer.dispose();
      renderer.forceContextLoss(); // a browser allows only a few
    },
  };
}
