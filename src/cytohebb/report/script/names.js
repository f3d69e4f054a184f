// The names that the user gives to clusters. As in names.csv, one name merges, and "discard" discards.

const STORE = `cytohebb-names-${study.id}`;
const DISCARD = "discard";
const names = study.clusters.map((cluster) => cluster.name);

function recallNames() {
  try {
    const stored = JSON.parse(localStorage.getItem(STORE) ?? "[]");
    if (stored.length === names.length) names.splice(0, names.length, ...stored.map(String));
  } catch {
    byId("storage").hidden = false;
  }
}

/** @type {(clusters: number[], text: string) => void} */
function rename(clusters, text) {
  const typed = text.trim().replace(/\s+/g, " ");
  // The command refuses two names that differ only in case, so the one in use wins.
  const others = [DISCARD, ...names.filter((_, cluster) => !clusters.includes(cluster))];
  const known = others.find((name) => name.toLowerCase() === typed.toLowerCase());
  for (const cluster of clusters) names[cluster] = /^(unassigned|discarded)$/i.test(typed) ? DISCARD : (known ?? typed);
  try {
    localStorage.setItem(STORE, JSON.stringify(names));
  } catch {
    byId("storage").hidden = false;
  }
}

/** Return the one name of some clusters, or "". @param {number[]} clusters */
function sharedName(clusters) {
  return clusters.every((cluster) => names[cluster] === names[clusters[0]]) ? names[clusters[0]] : "";
}

/** Merged clusters take the colour of the largest. @param {number} cluster */
function colorOf(cluster) {
  if (cluster < 0 || names[cluster] === DISCARD) return GREY;
  return study.clusters[names[cluster] ? names.indexOf(names[cluster]) : cluster].color;
}

/** @type {(leaves: number[]) => number[]} */
const keptLeaves = (leaves) => leaves.filter((leaf) => names[study.tree.clusters[leaf]] !== DISCARD);

/** Count each sample's cells, less the discarded ones. */
const totals = () => countsOf(keptLeaves(range(N_LEAVES + 1)));

function namesAsCsv() {
  // As in the run's own tables, a ' keeps a spreadsheet from running a name as a formula.
  /** @type {(text: string) => string} */
  const quoted = (text) => `"${(/^[=+\-@]/.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;
  const rows = study.clusters.map(({ id, description }, cluster) => [id, names[cluster], description].map(quoted));
  return `\ufeffcluster,name,description\r\n${rows.map((row) => `${row.join(",")}\r\n`).join("")}`;
}
