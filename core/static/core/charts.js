// Draws each figure that the server sends, and redraws it in place when it changes.
(() => {
  const CONFIG = { displayModeBar: false, responsive: true };
  const NARROW_PX = 540;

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
    const isNew = !plot.drawn;
    plot.drawn = json;

    const { data, layout } = withColours(json);
    if (plot.clientWidth < NARROW_PX) {
      for (const trace of data) trace.text = trace.meta?.narrow_text ?? trace.text;
    }
    plot.style.height = `${layout.height}px`;
    Plotly.react(plot, data, layout, CONFIG);
    if (isNew) plot.on("plotly_click", ({ points }) => points[0].customdata && location.assign(points[0].customdata));
  }

  const drawAll = (force) => document.querySelectorAll("[data-figure]").forEach((s) => draw(s, force));
  document.addEventListener("htmx:afterRequest", () => drawAll(false));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawAll(true));
  addEventListener("resize", () => drawAll(true));
  drawAll(true);
})();
