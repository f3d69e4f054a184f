// Two markers, and the gates. The cells are painted into pictures, which is quick and keeps an SVG small.

const COARSE = 64;

/** Return the density around each cell's levels, from 0 to 255. @type {(xs: Uint8Array, ys: Uint8Array, chosen: Uint8Array) => (x: number, y: number) => number} */
function densityOf(xs, ys, chosen) {
  const side = COARSE + 2;
  let grid = new Float32Array(side * side);
  for (let cell = 0; cell < xs.length; cell++) {
    grid[((ys[cell] >> 2) + 1) * side + (xs[cell] >> 2) + 1] += chosen[cell] * cellWeights[cell];
  }
  for (const step of [1, side, 1, side]) {
    const before = grid;
    grid = before.map((own, place) => own + ((before[place - step] ?? 0) + (before[place + step] ?? 0)) / 2);
  }
  // The zeros of mass cytometry pile up in a few places, which would take the whole scale.
  const sorted = grid.filter((own) => own > 0).sort();
  const top = sorted[Math.floor(0.99 * (sorted.length - 1))];
  return (x, y) => Math.floor(255 * Math.min(1, Math.sqrt(grid[((y >> 2) + 1) * side + (x >> 2) + 1] / top)));
}

/** Paint some cells by their density, over others in grey. @type {(x: number, y: number, chosen: Uint8Array, behind: Uint8Array) => string} */
function paintCells(x, y, chosen, behind) {
  const [xs, ys] = [levelsOf(x), levelsOf(y)];
  const picture = new ImageData(256, 256);
  /** @type {(across: number, up: number, color: number[], size: number) => void} */
  const dot = (across, up, color, size) => {
    for (let row = Math.max(0, 256 - up - size); row < 256 - up; row++) {
      for (let column = across; column < Math.min(256, across + size); column++) {
        const place = 4 * (256 * row + column);
        picture.data[place] = color[0];
        picture.data[place + 1] = color[1];
        picture.data[place + 2] = color[2];
        picture.data[place + 3] = 255;
      }
    }
  };
  const [grey, density] = [[196, 200, 205], densityOf(xs, ys, chosen)];
  const size = chosen.reduce((total, own) => total + own, 0) < 3000 ? 2 : 1;
  for (let cell = 0; cell < xs.length; cell++)
    if (behind[cell]) dot(xs[cell], ys[cell], grey, xs.length < 3000 ? 2 : 1);
  for (let cell = 0; cell < xs.length; cell++) {
    if (chosen[cell]) dot(xs[cell], ys[cell], shadeTable[density(xs[cell], ys[cell])], size);
  }
  const canvas = element("canvas", { width: 256, height: 256 });
  canvas.getContext("2d", { willReadFrequently: true })?.putImageData(picture, 0, 0);
  return canvas.toDataURL();
}

/** @type {(x: number, y: number, source: string, suffix: string) => object} */
function placedImage(x, y, source, suffix) {
  const [across, up] = [study.markers[x], study.markers[y]];
  const box = { x: across.low, y: up.high, sizex: across.high - across.low, sizey: up.high - up.low };
  return { source, ...box, xref: `x${suffix}`, yref: `y${suffix}`, sizing: "stretch", layer: "below" };
}

const everyCell = new Uint8Array(cellLeaves.length).fill(1);

/** @type {(chosen: Uint8Array, x: number, y: number) => void} */
function drawBiaxial(chosen, x, y) {
  const images = [placedImage(x, y, paintCells(x, y, chosen, everyCell), "")];
  draw("biaxial", [], { xaxis: markerAxis(x), yaxis: markerAxis(y), images });
}

/** Mark those of some cells that lie in a gate, which is convex. @type {(cells: Uint8Array, gate: Gate) => Uint8Array} */
function withinGate(cells, { x, y, corners }) {
  const [xs, ys] = [levelsOf(x), levelsOf(y)];
  const inside = cells.slice();
  const middle = [0, 1].map((part) => sum(corners.map((corner) => corner[part])) / corners.length);
  corners.forEach(([x0, y0], place) => {
    const [x1, y1] = corners[(place + 1) % corners.length];
    const sign = Math.sign((x1 - x0) * (middle[1] - y0) - (y1 - y0) * (middle[0] - x0));
    const ups = Float32Array.from(range(256), (level) => sign * (x1 - x0) * (valueAt(y, level) - y0));
    const acrosses = Float32Array.from(range(256), (level) => sign * (y1 - y0) * (valueAt(x, level) - x0));
    for (let cell = 0; cell < inside.length; cell++) if (ups[ys[cell]] < acrosses[xs[cell]]) inside[cell] = 0;
  });
  return inside;
}

/** Draw each gate over the cells that reach it. @type {(chosen: Uint8Array, gates: Gate[]) => void} */
function drawGates(chosen, gates) {
  /** @type {Record<string, object>} */
  const axes = { xaxis: { visible: false }, yaxis: { visible: false } };
  /** @type {object[]} */
  const images = [];
  /** @type {Uint8Array} */
  let reaching = everyCell;
  const traces = gates.map((gate, place) => {
    const suffix = place ? String(place + 1) : "";
    const [start, gap] = [place / Math.max(gates.length, 3), 52 / byId("gates").clientWidth];
    const domain = [start + gap, start + 1 / Math.max(gates.length, 3)];
    const small = { tickfont: { size: 9 } };
    axes[`xaxis${suffix}`] = markerAxis(gate.x, { ...small, domain, anchor: `y${suffix}` });
    axes[`yaxis${suffix}`] = markerAxis(gate.y, { ...small, anchor: `x${suffix}` });
    const own = reaching.map((reaches, cell) => reaches & chosen[cell]);
    images.push(placedImage(gate.x, gate.y, paintCells(gate.x, gate.y, own, reaching), suffix));
    reaching = withinGate(reaching, gate);
    const [x, y] = [0, 1].map((part) => [...gate.corners, gate.corners[0]].map((corner) => corner[part]));
    const line = { color: "#1b1f24", width: 1.3 };
    return { x, y, mode: "lines", line, hoverinfo: "skip", xaxis: `x${suffix}`, yaxis: `y${suffix}` };
  });
  draw("gates", traces, { ...axes, images, height: 180, margin: { l: 2, r: 8, t: 6, b: 38 } });
}
