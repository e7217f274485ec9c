// Keeps a page fresh: htmx fetches its URL again, and swaps in the parts marked data-live.
// It does so when the server tells it of a change. Where the server cannot, it polls.
(() => {
  const poller = document.getElementById("poller");
  if (!poller) return;

  const POLL_MS = 2000;
  const QUIET_MS = 15000; // Durations grow without any change.
  const HIDDEN_MS = 30000;
  const SPREAD_MS = 500; // Or all the pages that are told at once would come at once.
  const RECONNECT_MS = 5000;
  const FOCUSABLE = "a, button, input, [tabindex]";
  const lastHtml = new Map();
  const restorers = new Map();
  let timer;
  let socket;
  let isLoading = false;
  let hasChanged = false;
  let isBehind = false; // The last refresh failed, or left out a part that was in use.
  let loadedAt = 0;
  let minDelayMs = 0;
  let pointerIsDown = false;

  function refreshIn(ms) {
    clearTimeout(timer);
    timer = setTimeout(() => htmx.trigger(poller, "refresh"), ms);
  }

  function scheduleRefresh() {
    // A page that waited for background work stops asking once that has come.
    if (isLoading || !document.querySelector(poller.dataset.while)) return;
    const isTold = socket?.readyState === WebSocket.OPEN && !document.querySelector("[data-unfinished]");
    const isFresh = isTold && !isBehind;
    const wantedMs = document.hidden ? HIDDEN_MS : hasChanged ? 0 : isFresh ? QUIET_MS : POLL_MS;
    const dueInMs = loadedAt + Math.max(wantedMs, minDelayMs) - performance.now();
    refreshIn(Math.max(dueInMs, Math.random() * SPREAD_MS));
  }

  function listen() {
    if (socket || document.hidden || !poller.dataset.changes) return;
    socket = new WebSocket(location.origin.replace("http", "ws") + poller.dataset.changes);
    socket.onmessage = () => {
      if (hasChanged) return;
      hasChanged = true;
      scheduleRefresh();
    };
    socket.onclose = () => {
      socket = undefined;
      scheduleRefresh();
      setTimeout(listen, RECONNECT_MS);
    };
  }

  function isInUse(part) {
    const selection = getSelection();
    return (
      (pointerIsDown && part.matches(":hover")) ||
      (!selection.isCollapsed && selection.containsNode(part, true))
    );
  }

  // Returns a function that puts focus, ticks and scroll positions back after a swap.
  function remember(part) {
    const focused = document.activeElement;
    const identify = (e) => e.id || e.getAttribute("href") || e.getAttribute("formaction") || e.tagName;
    const sameElements = () => [...part.querySelectorAll(FOCUSABLE)].filter((e) => identify(e) === identify(focused));
    const nth = sameElements().indexOf(focused);
    const boxes = () => [...part.querySelectorAll(".scroll")];
    const scrolls = boxes().map((box) => ({
      left: box.scrollLeft,
      top: box.scrollTop + box.clientHeight >= box.scrollHeight - 4 ? undefined : box.scrollTop,
    }));
    const checkboxes = () => [...part.querySelectorAll('[type="checkbox"]')];
    const ticked = new Set(checkboxes().filter((box) => box.checked).map((box) => box.value));
    return () => {
      checkboxes().forEach((box) => (box.checked = ticked.has(box.value)));
      sameElements()[nth]?.focus({ preventScroll: true });
      boxes().forEach((box, n) => {
        const end = box.matches(".output") ? box.scrollHeight : 0;
        box.scrollTo(scrolls[n]?.left ?? 0, scrolls[n]?.top ?? end);
      });
    };
  }

  poller.addEventListener("htmx:configRequest", ({ detail }) => {
    detail.path = location.pathname + location.search;
  });
  poller.addEventListener("htmx:beforeSend", () => {
    isLoading = true;
    hasChanged = isBehind = false;
  });
  poller.addEventListener("htmx:afterRequest", ({ detail }) => {
    isLoading = false;
    loadedAt = performance.now();
    minDelayMs = 1000 * detail.xhr.getResponseHeader("Shunter-Refresh-S");
    if (detail.successful) document.getElementById("offline").hidden = true;
    else isBehind = true;
    scheduleRefresh();
  });
  for (const failure of ["htmx:sendError", "htmx:responseError", "htmx:timeout"]) {
    poller.addEventListener(failure, () => (document.getElementById("offline").hidden = false));
  }

  document.addEventListener("htmx:oobBeforeSwap", ({ detail }) => {
    const { target: part, fragment } = detail;
    const html = fragment.innerHTML;
    const differs = html !== lastHtml.get(part.id);
    detail.shouldSwap = differs && !isInUse(part);
    isBehind ||= differs && !detail.shouldSwap;
    if (detail.shouldSwap) {
      lastHtml.set(part.id, html);
      restorers.set(part.id, remember(part));
    }
  });
  document.addEventListener("htmx:afterSwap", () => {
    restorers.forEach((restore) => restore());
    restorers.clear();
  });

  // Filters live in the URL, which is what gets fetched.
  for (const form of document.querySelectorAll("form.filters")) {
    form.addEventListener("input", () => {
      const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
      history.replaceState(null, "", `?${query}`);
      hasChanged = true;
      refreshIn(150);
    });
  }

  document.addEventListener("pointerdown", () => (pointerIsDown = true));
  for (const end of ["pointerup", "pointercancel"]) {
    document.addEventListener(end, () => (pointerIsDown = false));
  }
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) return socket?.close();
    listen();
    refreshIn(0);
  });
  document.querySelectorAll("[data-live]").forEach((part) => lastHtml.set(part.id, part.innerHTML));
  document.querySelectorAll(".output").forEach((box) => (box.scrollTop = box.scrollHeight));
  // htmx listens only from then on, and Plotly can hold that up for seconds.
  document.addEventListener("DOMContentLoaded", () => {
    listen();
    refreshIn(POLL_MS / 4);
  });
})();
