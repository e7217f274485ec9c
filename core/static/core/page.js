// On every page: local times, copy and fill buttons, confirmations, double clicks and the user's menu.
(() => {
  const DOUBLE_CLICK_MS = 1000;
  const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

  function localise() {
    for (const time of document.querySelectorAll("time:not([title])")) {
      time.title = time.textContent;
      time.textContent = clock.format(new Date(time.dateTime));
    }
  }

  async function copy(button) {
    const text = button.previousElementSibling;
    getSelection().selectAllChildren(text);
    // Plain HTTP has no clipboard, but the selection is then ready for Ctrl-C.
    const copied = await navigator.clipboard?.writeText(text.textContent).then(() => true, () => false);
    button.textContent = copied ? "Copied" : "Press Ctrl-C";
  }

  function fill(form, query) {
    for (const [name, value] of new URLSearchParams(query)) form.elements[name].value = value;
    form.dispatchEvent(new Event("input"));
  }

  document.addEventListener("click", (event) => {
    const { dataset } = event.target;
    if (dataset?.copy !== undefined) copy(event.target);
    if (dataset?.fill) fill(event.target.form, dataset.fill);
    if (dataset?.confirm && !confirm(dataset.confirm)) event.preventDefault();
    if (!event.target.closest(".menu")) document.querySelector(".menu")?.removeAttribute("open");
  });
  // The server would ignore the second press, but the first one's answer may hold a secret.
  let sentAt = -Infinity;
  document.addEventListener("submit", (event) => {
    if (event.target.method !== "post") return;
    if (event.timeStamp - sentAt < DOUBLE_CLICK_MS) event.preventDefault();
    else sentAt = event.timeStamp;
  });
  document.addEventListener("htmx:afterRequest", localise);
  localise();
  document.cookie = `shunter_tz=${clock.resolvedOptions().timeZone}; path=/; max-age=31536000; samesite=lax`;
})();
