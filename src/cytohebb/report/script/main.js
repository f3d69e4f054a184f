// What is chosen, and the controls. This comes last.

// The slider's steps grow beyond the clusters, since there are hundreds of parts.
const LEVELS = [1];
for (let level = 1; level < N_LEAVES; LEVELS.push(level)) {
  level = Math.min(N_LEAVES, level + Math.max(1, Math.round((level - study.tree.nClusters) / 4)));
}

let cut = cutTree(study.tree.nClusters);
let joins = joinsAbove(cut);
let choice = branchOfClusters(study.populations[0].clusters);
let areAxesFixed = false;

/** @type {(branch: Branch, adds: boolean) => void} */
function choose(branch, adds) {
  const others = choice.leaves.filter((leaf) => !branch.leaves.includes(leaf));
  const isWithin = others.length + branch.leaves.length === choice.leaves.length;
  if (!adds) choice = branch;
  else if (!isWithin) choice = branchOf([...others, ...branch.leaves]);
  else if (others.length) choice = branchOf(others);
  showChoice();
}

/** Return the two type markers in which the choice stands out most. */
function bestAxes() {
  const [medians, rest] = mediansOf([
    choice,
    branchOf(range(N_LEAVES).filter((leaf) => !choice.leaves.includes(leaf))),
  ]);
  /** @param {number} marker */
  const excess = (marker) => (medians[marker] ?? 0) - (rest[marker] ?? 0);
  /** What cells have says more than what they lack. @param {number} marker */
  const gap = (marker) => Math.max(excess(marker), -excess(marker) / 3);
  const best = range(study.nTypeMarkers).sort((a, b) => gap(b) - gap(a));
  return [best[0], best[1] ?? best[0]];
}

/** @param {boolean} isWhole Whether the choice is exactly one population of the run @param {Population | undefined} population */
function describeChoice(isWhole, population) {
  const size = sum(countsOf(keptLeaves(choice.leaves)));
  const amount = `${Math.round(size).toLocaleString("en")} cells, ${percent(size / sum(totals()))}`;
  const facts = [sharedName(choice.clusters) === DISCARD ? "Discarded" : amount, choice.description].filter(Boolean);
  byId("choice").replaceChildren(
    swatch(colorOf(choice.clusters[0])),
    element("strong", {}, titleOf(choice)),
    element("span", { className: "note" }, ` ${facts.join(". ")}`),
  );
  field("name").value = sharedName(choice.clusters);
  for (const id of ["name", "discard"]) field(id).disabled = choice.isPart;
  byId("part-note").hidden = !choice.isPart;
  const whose = population && !isWhole ? `Of all of ${population.name}. ` : "";
  byId("gates-note").textContent = population?.gates.length
    ? whose + population.purity
    : "The run has gates for each of its populations that has enough cells. To gate several as one, give them one name.";
  byId("frequency-note").textContent = isWhole && population ? population.abundance.join(" ") : "";
  byId("state-note").textContent = population
    ? whose + Object.values(population.changes).slice(0, 3).join("\n")
    : "The mean of the populations' medians, by their cells.";
}

function showChosenRows() {
  const areChosen = cut.branches.map(({ leaves }) => leaves.every((leaf) => choice.leaves.includes(leaf)));
  markRows(areChosen);
  tickRows(areChosen);
  reveal(byId("heatmap-box"), byId("marks").firstElementChild, TOP);
  reveal(byId("table-box"), byId("branches").querySelector(":focus") ?? byId("branches").querySelector(".chosen"), 28);
}

/** @param {boolean} isOnlyRenamed Then the pictures of its markers stay as they are. */
function showChoice(isOnlyRenamed = false) {
  const chosen = cellsOf(choice.leaves);
  const populations = range(study.populations.length).filter((own) =>
    study.populations[own].clusters.some((cluster) => choice.clusters.includes(cluster)),
  );
  const population = populations.length === 1 ? study.populations[populations[0]] : undefined;
  const isWhole = !choice.isPart && population?.clusters.length === choice.clusters.length;
  describeChoice(isWhole, population);
  showChosenRows();
  drawEmbedding(chosen, field("coloring").value, cut.branches);
  drawFrequencies(choice);
  if (isOnlyRenamed) return;
  if (!areAxesFixed) [field("x").value, field("y").value] = bestAxes().map(String);
  drawBiaxial(chosen, Number(field("x").value), Number(field("y").value));
  drawGates(chosen, population?.gates ?? []);
  drawState(populations);
}

function showEdits() {
  const nEdited = names.filter((name, cluster) => name !== study.clusters[cluster].name).length;
  byId("edits").textContent = nEdited ? `${nEdited} edited, and not yet in the tables.` : "";
}

function showNames() {
  nameRows(cut.branches);
  drawHeatmap(cut, joins);
  showEdits();
  showChoice(true);
}

function showResized() {
  drawHeatmap(cut, joins);
  showChoice();
}

function showLevel() {
  const level = LEVELS[Number(field("level").value) - 1];
  const kind = level < study.tree.nClusters ? "lineages" : level > study.tree.nClusters ? "parts" : "clusters";
  byId("level-note").textContent = field("level").ariaValueText = `${level} ${kind}`;
  cut = cutTree(level);
  joins = joinsAbove(cut);
  fillTable(cut.branches, choose, showNames);
  nameRows(cut.branches);
  drawHeatmap(cut, joins);
  drawEmbedding(cellsOf(choice.leaves), field("coloring").value, cut.branches);
  showChosenRows();
}

/** @type {(id: string, label: string, options: [string, string][]) => void} */
function addOptions(id, label, options) {
  byId(id).append(
    element("optgroup", { label }, ...options.map(([value, text]) => element("option", { value }, text))),
  );
}

/** Do only the last of many calls that come within one frame. @param {() => void} action */
function onceAFrame(action) {
  let request = 0;
  return () => {
    cancelAnimationFrame(request);
    request = requestAnimationFrame(action);
  };
}

function addControls() {
  for (const id of ["x", "y"]) {
    addOptions(
      id,
      "Markers",
      study.markers.map(({ name }, marker) => [String(marker), name]),
    );
    byId(id).onchange = () => {
      areAxesFixed = true;
      drawBiaxial(cellsOf(choice.leaves), Number(field("x").value), Number(field("y").value));
    };
  }
  addOptions("coloring", "Groups", [["c", "cluster"]]);
  addOptions(
    "coloring",
    "Samples",
    study.map.colorings.map(({ title }, number) => [`g${number}`, title]),
  );
  addOptions(
    "coloring",
    "Markers",
    study.markers.map(({ name }, marker) => [`m${marker}`, name]),
  );
  byId("coloring").onchange = () => drawEmbedding(cellsOf(choice.leaves), field("coloring").value, cut.branches);

  Object.assign(field("level"), { max: LEVELS.length, value: study.tree.nClusters, oninput: onceAFrame(showLevel) });
  byId("default-level").onclick = () => {
    field("level").value = String(study.tree.nClusters);
    showLevel();
  };
  /** @type {(id: string, event: string, edit: () => void) => void} */
  const onEdit = (id, event, edit) =>
    byId(id).addEventListener(event, () => {
      edit();
      showNames();
    });
  onEdit("name", "change", () => rename(choice.clusters, field("name").value));
  onEdit("discard", "click", () => rename(choice.clusters, sharedName(choice.clusters) === DISCARD ? "" : DISCARD));
  onEdit("suggested", "click", () =>
    study.clusters.forEach(({ suggestion }, cluster) => rename([cluster], names[cluster] || suggestion)),
  );
  byId("suggested").hidden = !study.clusters.some((cluster) => cluster.suggestion);
  byId("download").onclick = () => download("names.csv", `data:text/csv,${encodeURIComponent(namesAsCsv())}`);
  byId("copy").onclick = () => {
    getSelection()?.selectAllChildren(byId("methods-text"));
    navigator.clipboard?.writeText(byId("methods-text").innerText).catch(() => {}); // it stays selected, to copy by hand
  };
  for (const link of document.querySelectorAll("a")) {
    const [clusters, leaves, markers] = ["clusters", "leaves", "markers"].map((key) =>
      link.dataset[key]?.split(" ").map(Number),
    );
    link.onclick = () => {
      if (markers) [field("x").value, field("y").value] = markers.map(String);
      areAxesFixed = Boolean(markers);
      if (clusters) choose(branchOfClusters(clusters), false);
      else if (leaves || markers) choose(branchOf(leaves ?? range(N_LEAVES)), false);
    };
  }
}

function addPointing() {
  onClick("heatmap", ({ curveNumber, pointNumber }, adds) => {
    const row = curveNumber === 0 ? pointNumber[0] : pointNumber;
    choose(curveNumber === 1 ? branchOf(joins[row].leaves) : cut.branches[row], adds);
  });
  onClick("embedding", ({ pointNumber: [up, across] }, adds) => {
    const branch = cut.branches.find(({ leaves }) => leaves.includes(cellLeaves[cellOfPatch[up][across]]));
    if (branch) choose(branch, adds);
  });
}

recallNames();
addSaving();
addControls();
showLevel();
showEdits();
showChoice();
addPointing();
addEventListener("resize", onceAFrame(showResized));
for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    document.body.classList.toggle("printing", event === "beforeprint");
    showResized();
  });
}
document.body.classList.add("ready");
