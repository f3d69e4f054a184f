// A population in each sample: its frequency, and its state markers.

const MOST_NAMED = 24;
const conditions = study.conditions ?? { names: [""], colors: ["#0072b2"], codes: study.samples.map(() => 0) };
const samplesOfCondition = conditions.names.map((_, code) =>
  range(study.samples.length).filter((sample) => conditions.codes[sample] === code),
);
// The words that all samples' names begin with
const nShared = [...study.samples[0].matchAll(/[ _-]/g)]
  .map((match) => match.index + 1)
  .findLast((end) =>
    study.samples.every((name) => name.length > end && name.startsWith(study.samples[0].slice(0, end))),
  );
const conditionLegend = {
  showlegend: study.conditions !== null,
  legend: { orientation: "h", y: 1, yanchor: "bottom", x: 0, itemclick: false, itemdoubleclick: false },
};

/** Leave out the shared words, and a condition at the end, which the colour tells. @param {number} sample */
function shortName(sample) {
  const [name, condition] = [study.samples[sample].slice(nShared), conditions.names[conditions.codes[sample]]];
  return name.endsWith(condition) ? (name.slice(0, -condition.length).match(/(.+)[ _-]$/)?.[1] ?? name) : name;
}

/** @param {Branch} branch */
function drawFrequencies(branch) {
  const [counts, all] = [countsOf(keptLeaves(branch.leaves)), totals()];
  const order = samplesOfCondition.flat();
  const traces = samplesOfCondition.map((samples, code) => ({
    name: plain(conditions.names[code], 20),
    x: samples.map((sample) => order.indexOf(sample)),
    y: samples.map((sample) => (100 * counts[sample]) / all[sample]),
    text: samples.map((sample) => `${plain(study.samples[sample])}: ${Math.round(counts[sample])} cells`),
    hoverinfo: "text+y",
    mode: "markers",
    marker: { color: conditions.colors[code], size: order.length > 60 ? 5 : 8, symbol: code % 4 },
    cliponaxis: false,
  }));
  const named = order.length > MOST_NAMED ? [] : order;
  const ticktext = named.map((sample) => plain(shortName(sample), 14));
  draw("frequency", traces, {
    ...conditionLegend,
    margin: { l: 48, r: 8, t: 24, b: named.length ? 104 : 30 },
    xaxis: axis({
      tickvals: range(named.length),
      ticktext,
      tickangle: -90,
      title: { text: named.length ? "" : "Samples" },
    }),
    yaxis: axis({ title: { text: "% of the sample", standoff: 4 }, rangemode: "tozero", showgrid: true }),
  });
}

/** Several populations count by their cells in the sample. @param {number[]} populations */
function drawState(populations) {
  const { markers } = study.state;
  const sizes = populations.map((own) => countsOf(branchOfClusters(study.populations[own].clusters).leaves));
  /** @type {(place: number, sample: number) => number} */
  const medianOf = (place, sample) => {
    let [total, size] = [0, 0];
    populations.forEach((own, number) => {
      const level = stateLevels[(own * markers.length + place) * study.samples.length + sample];
      if (level === 255) return;
      total += sizes[number][sample] * valueAt(markers[place], level);
      size += sizes[number][sample];
    });
    return total / size;
  };
  const traces = samplesOfCondition.map((samples, code) => ({
    type: "box",
    name: plain(conditions.names[code], 20),
    x: markers.flatMap((_, place) => samples.map(() => place)),
    y: markers.flatMap((_, place) => samples.map((sample) => medianOf(place, sample))),
    marker: { color: conditions.colors[code], size: 3 },
    line: { width: 1 },
    boxpoints: markers.length * study.samples.length > 400 ? false : "all",
    pointpos: 0,
    jitter: 0,
    hoverinfo: "skip",
  }));
  const changes = populations.length === 1 ? study.populations[populations[0]].changes : {};
  const ticktext = markers.map((marker) => (changes[marker] ? "* " : "") + plain(study.markers[marker].name, 12));
  draw("state", traces, {
    ...conditionLegend,
    boxmode: "group",
    margin: { l: 48, r: 8, t: 24, b: 92 },
    xaxis: axis({ tickvals: range(markers.length), ticktext, tickangle: -90, range: [-0.5, markers.length - 0.5] }),
    yaxis: axis({ title: { text: "Median, transformed", standoff: 4 }, showgrid: true }),
  });
}
