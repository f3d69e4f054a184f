// The tree with its heat map, and the embedding: the two pictures to choose a population in.

const ROW = 15;
const TOP = 84;
const PATCHES = 48; // of the embedding, each way, for the pointer

/** @type {(cut: ReturnType<typeof cutTree>, joins: ReturnType<typeof joinsAbove>) => void} */
function drawHeatmap({ branches }, joins) {
  const medians = mediansOf(branches);
  const titles = branches.map((branch) => plain(titleOf(branch), 20));
  const width = byId("heatmap").clientWidth;
  const labelWidth = 14 + 6 * Math.max(...branches.map((branch) => Math.min(titleOf(branch).length, 20)));
  const treeEnd = Math.min(0.2, 110 / width);
  const heat = {
    type: "heatmap",
    z: medians.map((row) =>
      row.map((value, marker) => {
        const { dim, bright } = study.markers[marker];
        return value === null ? null : (value - dim) / (bright - dim);
      }),
    ),
    text: medians.map((row, place) =>
      row.map((value, marker) => `${titles[place]}<br>${plain(study.markers[marker].name)}: ${value?.toFixed(2)}`),
    ),
    hoverinfo: "text",
    colorscale: SCALE,
    zmin: 0,
    zmax: 1,
    showscale: false,
  };
  const onTree = { xaxis: "x2", hoverinfo: "text", mode: "markers" };
  const lines = {
    ...onTree,
    x: joins.flatMap(({ a, b, depth }) => [-a.depth, -depth, -depth, -b.depth, null]),
    y: joins.flatMap(({ a, b }) => [a.row, a.row, b.row, b.row, null]),
    mode: "lines",
    line: { color: "#8c959f", width: 1 },
    hoverinfo: "skip",
  };
  const forks = {
    ...onTree,
    x: joins.map((join) => -join.depth),
    y: joins.map((join) => join.row),
    text: joins.map((join) => plain(titleOf(branchOf(join.leaves)))),
    marker: { color: "#57606a", size: 5 },
  };
  const tips = {
    ...onTree,
    x: branches.map(() => 0),
    y: range(branches.length),
    text: titles,
    marker: { color: branches.map(({ clusters }) => colorOf(clusters[0])), size: 11, symbol: "square" },
    cliponaxis: false,
  };
  // As a trace, since Plotly measures each tick label, and hundreds would take a second.
  const labels = { ...tips, mode: "text", text: titles.map((title) => `  ${title}`), textposition: "middle right" };
  const ticktext = study.markers.map(({ name }) => plain(name, 13));
  const domain = [treeEnd + labelWidth / width, 1];
  // A copy of the markers' names stays in view while the rows scroll.
  byId("heatmap-head").replaceChildren(...study.markers.map(({ name }) => element("span", {}, name)));
  const place = { height: `${TOP}px`, marginBottom: `${-TOP}px`, paddingLeft: `${2 + domain[0] * (width - 4)}px` };
  Object.assign(byId("heatmap-head").style, place);
  draw("heatmap", [heat, forks, lines, labels, tips], {
    height: TOP + ROW * branches.length + 2,
    margin: { l: 2, r: 2, t: TOP, b: 2 },
    xaxis: axis({ domain, side: "top", tickvals: range(ticktext.length), ticktext, tickangle: -90, showline: false }),
    xaxis2: axis({ domain: [0, treeEnd], visible: false, range: [-1.06 * (joins.at(-1)?.depth ?? 1), 0] }),
    yaxis: axis({ visible: false, range: [branches.length - 0.5, -0.5] }),
  });
}

/** Frame the chosen rows, without drawing the plot again. @param {boolean[]} areChosen */
function markRows(areChosen) {
  const marks = areChosen.flatMap((isChosen, row) => {
    if (!isChosen || areChosen[row - 1]) return [];
    const end = areChosen.indexOf(false, row);
    const mark = element("div", { className: "mark" });
    mark.style.top = `${TOP + ROW * row}px`;
    mark.style.height = `${ROW * ((end < 0 ? areChosen.length : end) - row)}px`;
    return [mark];
  });
  byId("marks").replaceChildren(...marks);
}

/** The mapped cell nearest to the middle of each patch, or -1 */
const cellOfPatch = range(PATCHES).map(() => range(PATCHES).fill(-1));
study.map.x.forEach((x, cell) => {
  const [across, up] = [x, study.map.y[cell]].map((place) => Math.floor(place * PATCHES));
  /** @param {number} own */
  const offset = (own) => Math.hypot(study.map.x[own] * PATCHES - across - 0.5, study.map.y[own] * PATCHES - up - 0.5);
  if (cellOfPatch[up][across] < 0 || offset(cell) < offset(cellOfPatch[up][across])) cellOfPatch[up][across] = cell;
});

/** Return each mapped cell's colour, and a legend. @type {(coloring: string) => [string[], (Node | string)[]]} */
function colorsOnMap(coloring) {
  const [kind, number] = [coloring[0], Number(coloring.slice(1))];
  if (kind === "m") {
    const { dim, bright } = study.markers[number];
    const levels = levelsOf(number);
    const shades = study.map.x.map((_, cell) =>
      Math.floor((255 * (valueAt(number, levels[cell]) - dim)) / (bright - dim)),
    );
    const legend = ["dim ", ...SHADES.map(swatch), "bright"];
    return [shades.map((shade) => `rgb(${shadeTable[Math.max(0, Math.min(255, shade))]})`), legend];
  }
  if (kind === "g") {
    const { names: groups, colors, codes } = study.map.colorings[number];
    const legend = groups.map((name, code) => element("span", { className: "key" }, swatch(colors[code]), name));
    return [codes.map((code) => colors[code] ?? GREY), legend];
  }
  const colors = range(N_LEAVES + 1).map((leaf) => colorOf(study.tree.clusters[leaf] ?? -1));
  return [study.map.x.map((_, cell) => colors[cellLeaves[cell]]), []];
}

/** @type {(chosen: Uint8Array, coloring: string, branches: Branch[]) => void} */
function drawEmbedding(chosen, coloring, branches) {
  const [colors, legend] = colorsOnMap(coloring);
  const size = 640;
  const canvas = element("canvas", { width: size, height: size });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { willReadFrequently: true }));
  /** @type {(cell: number, color: string, radius: number) => void} */
  const dot = (cell, color, radius) => {
    pen.fillStyle = color;
    pen.fillRect(size * study.map.x[cell] - radius, size * (1 - study.map.y[cell]) - radius, 2 * radius, 2 * radius);
  };
  const own = range(colors.length).filter((cell) => chosen[cell]);
  colors.forEach((color, cell) => dot(cell, color, 2));
  if (own.length < colors.length) {
    for (const cell of own) dot(cell, "#1b1f24", 4);
    for (const cell of own) dot(cell, colors[cell], 2.5);
  }
  /** @type {string[]} */
  const titles = [];
  for (const branch of branches) for (const leaf of branch.leaves) titles[leaf] = plain(titleOf(branch));
  const patches = {
    type: "heatmap",
    z: cellOfPatch.map((row) => row.map((cell) => (cell < 0 ? null : 0))),
    text: cellOfPatch.map((row) => row.map((cell) => titles[cellLeaves[cell]] ?? "")),
    hoverinfo: "text",
    hoverongaps: false,
    zsmooth: "fast",
    opacity: 0,
    showscale: false,
  };
  const hidden = axis({ visible: false, range: [-0.5, PATCHES - 0.5] });
  const box = { x: 0, y: 1, sizex: 1, sizey: 1, xref: "paper", yref: "paper", sizing: "stretch", layer: "below" };
  const layout = { xaxis: hidden, yaxis: { ...hidden }, margin: { l: 2, r: 2, t: 2, b: 2 } };
  draw("embedding", [patches], { ...layout, images: [{ ...box, source: canvas.toDataURL() }] });
  byId("legend").replaceChildren(...legend);
}
