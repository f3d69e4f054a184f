// The study's data, and small helpers. The scripts are joined into one, and this comes first.

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @type {(id: string) => HTMLInputElement} */
const field = (id) => /** @type {HTMLInputElement} */ (byId(id));
/** @type {(length: number) => number[]} */
const range = (length) => Array.from({ length }, (_, place) => place);
/** @type {(values: number[]) => number} */
const sum = (values) => values.reduce((total, value) => total + value, 0);
/** @type {(share: number) => string} */
const percent = (share) => `${Number((100 * share).toPrecision(share < 0.1 ? 2 : 3))}%`;

/** @param {string} packed */
function unpack(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
  return bytes;
}

/**
 * Make an element. Strings become text, never markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, unknown>} properties
 * @param {(Node | string)[]} children
 */
function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties).append(...children);
  return made;
}

/** @param {string} color */
function swatch(color) {
  const made = element("span", { className: "swatch" });
  made.style.background = color;
  return made;
}

/** @type {Study} */
const study = JSON.parse(byId("study").textContent ?? "");
const GREY = "#c8ccd0";
const N_LEAVES = study.tree.parents.length;
const cellLeaves = new Uint16Array(unpack(study.cells.leaves).buffer);
const cellWeights = new Float32Array(unpack(study.cells.weights).buffer);
const allLevels = unpack(study.cells.levels);
const leafCounts = new Float32Array(unpack(study.counts).buffer);
const stateLevels = unpack(study.state.medians);

/** @type {(marker: number) => Uint8Array} */
const levelsOf = (marker) => allLevels.subarray(marker * cellLeaves.length, (marker + 1) * cellLeaves.length);

/** @type {(marker: number, level: number) => number} */
function valueAt(marker, level) {
  const { low, high } = study.markers[marker];
  return low + (level / 255) * (high - low);
}

/** Count the cells of some leaves in each sample. @param {number[]} leaves */
function countsOf(leaves) {
  const counts = study.samples.map(() => 0);
  for (const leaf of leaves) {
    for (let sample = 0; sample < counts.length; sample++) counts[sample] += leafCounts[leaf * counts.length + sample];
  }
  return counts;
}

/** Mark the cells of some leaves with 1. @param {number[]} leaves */
function cellsOf(leaves) {
  const isChosen = new Uint8Array(N_LEAVES + 1);
  for (const leaf of leaves) isChosen[leaf] = 1;
  return Uint8Array.from(cellLeaves).map((_, cell) => isChosen[cellLeaves[cell]]);
}
