// Draws each figure that the server sends, and redraws it in place when it changes.
(() => {
  const CONFIG = { displayModeBar: false, responsive: true };
  const NARROW_PX = 540;
  const library = Object.assign(document.createElement("script"), {
    src: document.currentScript.dataset.plotly,
    onload: () => drawAll(true),
  });

  function withColours(json) {
    const style = getComputedStyle(document.documentElement);
    // Whole values only, so that a job called "var(--ink)" keeps its name.
    return JSON.parse(json, (key, value) => {
      const name = /color$|^family$/.test(key) && /^var\((--[\w-]+)\)$/.exec(value)?.[1];
      return name ? style.getPropertyValue(name).trim() : value;
    });
  }

  function draw(source, force) {
    const plot = source.nextElementSibling;
    const json = source.querySelector("script")?.textContent;
    plot.hidden = !json;
    if (!json || (json === plot.drawn && !force)) return;
    if (!window.Plotly) return library.isConnected || document.head.append(library);
    const isNew = !plot.drawn;
    plot.drawn = json;

    const { data, layout } = withColours(json);
    if (plot.clientWidth < NARROW_PX) {
      for (const trace of data) trace.text = trace.meta?.narrow_text ?? trace.text;
      Object.assign(layout.xaxis, layout.meta?.narrow_xaxis);
    }
    const fills = plot.parentElement.matches(".fills");
    plot.style[fills ? "minHeight" : "height"] = `${layout.height}px`;
    if (fills) layout.height = plot.clientHeight || layout.height;
    Plotly.react(plot, data, layout, CONFIG);
    if (!isNew) return;
    if (fills) new ResizeObserver(() => fitHeight(plot)).observe(plot);
    plot.on("plotly_click", ({ points }) => points[0].customdata && location.assign(points[0].customdata));
    plot.on("plotly_clickannotation", ({ annotation }) => annotation.name && location.assign(annotation.name));
    if (plot.closest("[data-zooms]")) plot.on("plotly_relayout", (change) => zoom(plot, change));
  }

  // Its panel grows and shrinks with the panel beside it.
  function fitHeight(plot) {
    const height = plot.clientHeight;
    if (height && height !== plot.layout.height) Plotly.relayout(plot, { height });
  }

  // The server thins what it sends, so a zoom goes into the URL and fetches finer data for all charts.
  function zoom(plot, change) {
    const query = new URLSearchParams(location.search);
    const seconds = (end) => change[`xaxis.range[${end}]`] * plot.layout.meta.seconds_per_unit;
    if (Number.isFinite(seconds(0) + seconds(1))) {
      query.set("start", Math.floor(seconds(0)));
      query.set("end", Math.ceil(seconds(1)));
    } else if (change["xaxis.autorange"] || change["xaxis.range"]) {
      ["start", "end"].forEach((name) => query.delete(name));
    } else return;
    history.replaceState(null, "", `?${query}`);
    htmx.trigger("#poller", "refresh");
  }

  const drawAll = (force) => document.querySelectorAll("[data-figure]").forEach((s) => draw(s, force));
  document.addEventListener("htmx:afterRequest", () => drawAll(false));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawAll(true));
  addEventListener("resize", () => drawAll(true));
  drawAll(true);
})();
