// Keeps what is typed into a form, in this tab alone, and puts it back after an interruption to sign in.
(() => {
  const [DRAFT, WANTED] = ["shunter-draft", "shunter-restore"];
  if (document.querySelector("[data-restores-draft]")) return sessionStorage.setItem(WANTED, "yes");

  const form = document.querySelector("form.fields");
  const place = `${document.querySelector(".menu summary")?.textContent} ${location.pathname}${location.search}`;
  const fields = () =>
    [...form.elements].filter((e) => e.name && e.name !== "csrfmiddlewaretoken" && !["password", "file"].includes(e.type));
  const key = (e) => (["checkbox", "radio"].includes(e.type) ? `${e.name} ${e.value}` : e.name);
  const property = (e) => (["checkbox", "radio"].includes(e.type) ? "checked" : "value");

  const draft = sessionStorage.getItem(WANTED) && JSON.parse(sessionStorage.getItem(DRAFT));
  sessionStorage.removeItem(WANTED);
  sessionStorage.removeItem(DRAFT);
  if (!form) return;

  function save() {
    const values = Object.fromEntries(fields().map((e) => [key(e), e[property(e)]]));
    try {
      sessionStorage.setItem(DRAFT, JSON.stringify({ place, values }));
    } catch {} // It is over the browser's quota.
  }
  form.addEventListener("input", save);
  form.addEventListener("submit", save);

  if (draft?.place !== place) return;
  for (const e of fields()) if (key(e) in draft.values) e[property(e)] = draft.values[key(e)];
  const notice = Object.assign(document.createElement("p"), { className: "notice warning" });
  notice.textContent = "This is what you had typed. It has not been sent yet.";
  form.before(notice);
})();
