// The table of branches, in which they are chosen and named.

/** @type {(branches: Branch[], choose: (branch: Branch, adds: boolean) => void, onNamed: () => void) => void} */
function fillTable(branches, choose, onNamed) {
  const rows = branches.map((branch) => {
    const { label, clusters, isPart, description } = branch;
    const suggestions = new Set(clusters.map((cluster) => study.clusters[cluster].suggestion));
    const name = element("input", {
      className: "name",
      ariaLabel: `Name of ${label}`,
      disabled: isPart,
      placeholder: suggestions.size === 1 && !isPart && !suggestions.has("") ? `${[...suggestions]}?` : "",
      onchange: () => {
        rename(clusters, name.value);
        onNamed();
      },
    });
    name.setAttribute("list", "known-names");
    const add = element("input", { type: "checkbox", ariaLabel: `Add ${label}`, onchange: () => choose(branch, true) });
    const show = element(
      "button",
      { onclick: (/** @type {MouseEvent} */ event) => choose(branch, event.shiftKey) },
      swatch(GREY),
      label,
    );
    const row = element("tr");
    row.append(
      element("td", { className: "controls" }, add),
      element("th", { scope: "row" }, show),
      element("td", { className: "number" }),
      element("td", {}, name),
      element("td", { className: "note" }, description),
    );
    return row;
  });
  byId("branches").replaceChildren(...rows);
}

/** Show the names and shares, and keep the rows, so that the keyboard's focus stays. @param {Branch[]} branches */
function nameRows(branches) {
  const total = sum(totals());
  byId("branches")
    .querySelectorAll("tr")
    .forEach((row, place) => {
      const { clusters, leaves } = branches[place];
      const isDiscarded = sharedName(clusters) === DISCARD;
      row.classList.toggle("discarded", isDiscarded);
      row.querySelector(".swatch")?.replaceWith(swatch(colorOf(clusters[0])));
      row.cells[2].textContent = isDiscarded ? "" : percent(sum(countsOf(keptLeaves(leaves))) / total);
      row.querySelectorAll("input")[1].value = sharedName(clusters);
    });
  const known = new Set([...names, ...study.clusters.map((cluster) => cluster.suggestion), DISCARD].filter(Boolean));
  byId("known-names").replaceChildren(...[...known].map((value) => element("option", { value })));
}

/** @param {boolean[]} areChosen */
function tickRows(areChosen) {
  byId("branches")
    .querySelectorAll("tr")
    .forEach((row, place) => {
      row.classList.toggle("chosen", areChosen[place]);
      row.querySelectorAll("input")[0].checked = areChosen[place];
    });
}

/** Scroll a box, and not the page, until something in it shows. @type {(box: HTMLElement, inner: Element | null, head: number) => void} */
function reveal(box, inner, head) {
  if (!inner) return;
  const offset = inner.getBoundingClientRect().top - box.getBoundingClientRect().top;
  if (offset < head || offset > box.clientHeight - 28) box.scrollTop += offset - box.clientHeight / 2;
}
