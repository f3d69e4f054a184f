// Drawing with Plotly, and saving figures.

// Viridis, which is even in lightness, without its palest end
const SHADES = ["#440154", "#414487", "#2a788e", "#22a884", "#7ad151", "#c8d520"];
const SCALE = SHADES.map((color, place) => [place / (SHADES.length - 1), color]);
const shadeTable = range(256).map((level) => {
  const place = (level / 256) * (SHADES.length - 1);
  const [a, b] = [SHADES[Math.floor(place)], SHADES[Math.floor(place) + 1]];
  /** @type {(color: string, start: number) => number} */
  const part = (color, start) => parseInt(color.slice(start, start + 2), 16);
  return [1, 3, 5].map((start) => Math.round(part(a, start) + (place % 1) * (part(b, start) - part(a, start))));
});

/** Plotly reads tags in its labels, so a user's text is escaped. @type {(text: string, most?: number) => string} */
function plain(text, most = 60) {
  const short = text.length > most ? `${text.slice(0, most / 2)}…${text.slice(1 - most / 2)}` : text;
  return short.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** @param {object} own */
function axis(own) {
  return {
    fixedrange: true,
    showgrid: false,
    zeroline: false,
    linecolor: "#57606a",
    ticklen: 3,
    ticks: "outside",
    ...own,
  };
}

/** An axis in the instrument's units. @type {(marker: number, own?: object) => object} */
function markerAxis(marker, own = {}) {
  const { name, low, high, ticks, labels } = study.markers[marker];
  const title = { text: plain(name, 30), standoff: 4 };
  return axis({ title, range: [low, high], tickvals: ticks, ticktext: labels, tickangle: 0, ...own });
}

/** @type {(id: string, traces: object[], layout: object) => void} */
function draw(id, traces, layout) {
  const plot = byId(id);
  const usual = {
    width: plot.clientWidth,
    height: 290,
    margin: { l: 48, r: 8, t: 8, b: 40 },
    font: { family: "system-ui, sans-serif", size: 11, color: "#1b1f24" },
    showlegend: false,
    hovermode: "closest",
    dragmode: false,
  };
  Plotly.react(plot, traces, { ...usual, ...layout }, { displayModeBar: false, doubleClick: false });
}

/** @type {(id: string, use: (point: {curveNumber: number, pointNumber: any}, adds: boolean) => void) => void} */
function onClick(id, use) {
  /** @type {any} */ (byId(id)).on(
    "plotly_click",
    (/** @type {{points: any[], event: MouseEvent}} */ { points, event }) =>
      use(points[0], event.shiftKey || event.ctrlKey || event.metaKey),
  );
}

/** @type {(name: string, url: string) => void} */
function download(name, url) {
  element("a", { href: url, download: name }).click();
}

/** @type {(picture: HTMLImageElement) => string} */
function asPng(picture) {
  const canvas = element("canvas", { width: 2 * picture.naturalWidth, height: 2 * picture.naturalHeight });
  canvas.getContext("2d")?.drawImage(picture, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL();
}

function addSaving() {
  for (const figure of document.querySelectorAll("figure")) {
    const [plot, picture] = [figure.querySelector(".plot"), figure.querySelector("img")];
    const name = figure.dataset.name;
    const buttons = ["svg", "png"].map((format) => {
      const onclick = async () => {
        const size = { format, width: null, height: null, scale: format === "png" ? 3 : 1 };
        if (plot instanceof HTMLElement) download(`${name}.${format}`, await Plotly.toImage(plot, size));
        else if (picture) download(`${name}.${format}`, format === "svg" ? picture.src : asPng(picture));
      };
      return element("button", { onclick, ariaLabel: `Save ${name} as ${format}` }, format.toUpperCase());
    });
    figure.append(element("div", { className: "saving controls" }, ...buttons));
  }
}
