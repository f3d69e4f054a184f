// Cutting the tree, and what its branches hold.

const leavesOfCluster = study.clusters.map((_, own) =>
  range(N_LEAVES).filter((leaf) => study.tree.clusters[leaf] === own),
);

/** @type {(leaves: number[], description?: string, partLabel?: string) => Branch} */
function branchOf(leaves, description = "", partLabel = "") {
  const clusters = [...new Set(leaves.map((leaf) => study.tree.clusters[leaf]))].sort((a, b) => a - b);
  const isPart = sum(clusters.map((cluster) => leavesOfCluster[cluster].length)) > leaves.length;
  const ids = clusters.map((cluster) => study.clusters[cluster].id);
  const label = ids.length > 4 ? `${ids.slice(0, 3).join(" + ")} + ${ids.length - 3} more` : ids.join(" + ");
  const isCluster = clusters.length === 1 && !isPart;
  return {
    leaves,
    clusters,
    isPart,
    label: isPart ? partLabel || `Part of ${label}` : label,
    description: isCluster ? study.clusters[clusters[0]].description : description,
  };
}

/** @type {(clusters: number[]) => Branch} */
const branchOfClusters = (clusters) => branchOf(clusters.flatMap((cluster) => leavesOfCluster[cluster]));

/** Return so many branches in the tree's order, and the leaf that stands for each. @param {number} nBranches */
function cutTree(nBranches) {
  const { parents, sides, clusters, nClusters } = study.tree;
  const order = [0];
  /** @type {string[][]} */
  const words = [[]];
  const owners = range(N_LEAVES);
  for (let leaf = 1; leaf < N_LEAVES; leaf++) {
    const parent = parents[leaf];
    if (leaf >= nBranches) {
      owners[leaf] = owners[parent];
      continue;
    }
    if (leaf === nClusters) words.fill([]); // a part is described within its cluster
    order.splice(order.indexOf(parent) + 1, 0, leaf);
    [words[parent], words[leaf]] = sides[leaf].map((side) => [...words[parent], side].filter(Boolean));
  }
  const nParts = study.clusters.map(() => 0);
  const branches = order.map((first) => {
    const label = `${study.clusters[clusters[first]].id}.${++nParts[clusters[first]]}`;
    const leaves = range(N_LEAVES).filter((leaf) => owners[leaf] === first);
    return branchOf(leaves, words[first].slice(-3).join("; "), label);
  });
  return { order, branches };
}

/** Return the joins above a cut, each with the places of its two sides. @param {ReturnType<typeof cutTree>} cut */
function joinsAbove({ order, branches }) {
  const tips = new Map(order.map((leaf, row) => [leaf, { depth: 0, row, leaves: branches[row].leaves }]));
  const joins = [];
  for (let leaf = order.length - 1; leaf > 0; leaf--) {
    const [a, b] = [study.tree.parents[leaf], leaf].map((side) => tips.get(side));
    if (!a || !b) continue;
    const join = {
      depth: Math.max(a.depth, b.depth) + 1,
      row: (a.row + b.row) / 2,
      leaves: [...a.leaves, ...b.leaves],
    };
    tips.set(study.tree.parents[leaf], join);
    joins.push({ ...join, a, b });
  }
  return joins;
}

/** Return the run's medians for a cluster, and for other branches those of the page's cells. @param {Branch[]} branches */
function mediansOf(branches) {
  const rowOfLeaf = new Uint16Array(N_LEAVES + 1).fill(branches.length);
  branches.forEach(({ leaves }, row) => leaves.forEach((leaf) => (rowOfLeaf[leaf] = row)));
  const weights = new Float32Array(256 * (branches.length + 1));
  /** @type {(number | null)[][]} */
  const medians = branches.map(() => []);
  study.markers.forEach((_, marker) => {
    const levels = levelsOf(marker);
    weights.fill(0);
    for (let cell = 0; cell < levels.length; cell++) {
      weights[256 * rowOfLeaf[cellLeaves[cell]] + levels[cell]] += cellWeights[cell];
    }
    branches.forEach(({ clusters, isPart }, row) => {
      if (clusters.length === 1 && !isPart) return medians[row].push(study.clusters[clusters[0]].medians[marker]);
      let left = 0;
      for (let level = 0; level < 256; level++) left += weights[256 * row + level] / 2;
      let level = -1;
      while (left > 0 && level < 255) left -= weights[256 * row + ++level];
      return medians[row].push(level < 0 ? null : valueAt(marker, level));
    });
  });
  return medians;
}

/** @param {Branch} branch */
function titleOf({ label, clusters }) {
  const name = sharedName(clusters);
  return name ? `${label}: ${name}` : label;
}
