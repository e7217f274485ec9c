// Keeps the runs that are ticked for comparison while the list is searched, sorted and paged.
(() => {
  const KEY = "ticked-profiles";
  const form = document.getElementById("compare");
  const summary = document.getElementById("ticked");
  const boxes = () => [...document.querySelectorAll('[type="checkbox"][form="compare"]')];
  const ticked = new Set(JSON.parse(sessionStorage.getItem(KEY)));

  function show() {
    sessionStorage.setItem(KEY, JSON.stringify([...ticked]));
    const notShown = new Set(ticked);
    for (const box of boxes()) box.checked = notShown.delete(box.value);
    const field = (value) => Object.assign(document.createElement("input"), { type: "hidden", name: "run", value });
    form.replaceChildren(...[...notShown].map(field));
    summary.hidden = !ticked.size;
    summary.firstElementChild.textContent =
      `${ticked.size} ticked` + (notShown.size ? `, ${notShown.size} of them not shown` : "");
  }

  document.addEventListener("change", ({ target }) => {
    if (target.form !== form) return;
    ticked[target.checked ? "add" : "delete"](target.value);
    show();
  });
  summary.querySelector("button").addEventListener("click", () => {
    ticked.clear();
    show();
  });
  document.addEventListener("htmx:afterRequest", show);
  addEventListener("pageshow", show);
  show();
})();
