// Shortcuts and small comforts. Every action also works without this file.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const entries = all(".entry");

// The token is in the link's fragment, which a browser sends to no server, and so to no log.
function signInFromLink() {
  const form = document.querySelector("#sign-in");
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname);
  if (!form) return;
  form.token.value = token;
  form.submit();
}
signInFromLink();
addEventListener("hashchange", signInFromLink);

// After an action the page loads again. Carry on at the same place, with what was typed in other entries.
const drafts = all("textarea[data-draft]");
const left = JSON.parse(sessionStorage.getItem("left") ?? "{}");
sessionStorage.removeItem("left");
if (left.path === location.pathname) {
  for (const field of drafts.filter((each) => each.dataset.draft in left.drafts)) {
    field.value = left.drafts[field.dataset.draft];
    field.closest("details")?.setAttribute("open", "");
  }
  entries[Math.min(left.entry, entries.length - 1)]?.focus();
  document.querySelector("main > [role=alert]")?.scrollIntoView({ block: "nearest" });
}

addEventListener("submit", ({ target: form }) => {
  const typed = drafts.filter((field) => field.form !== form && field.value !== field.defaultValue);
  const state = {
    path: location.pathname,
    entry: entries.indexOf(form.closest(".entry")),
    drafts: Object.fromEntries(typed.map((field) => [field.dataset.draft, field.value])),
  };
  sessionStorage.setItem("left", JSON.stringify(state));
});

// A second click would be told that the rule has changed, by the first.
addEventListener("pageshow", () => all("[aria-busy]").forEach((form) => (form.ariaBusy = null)));
addEventListener("submit", (event) => {
  if (event.target.ariaBusy) event.preventDefault();
  if (event.target.method === "post") event.target.ariaBusy = "true";
});

addEventListener("change", ({ target }) => {
  if (target.matches(".filters select")) target.form.requestSubmit();
  if (target.dataset.maxBytes) {
    const isTooLarge = target.files[0]?.size > Number(target.dataset.maxBytes);
    target.setCustomValidity(isTooLarge ? target.dataset.tooLarge : "");
    target.reportValidity();
  }
  const boxes = all("input[form=bulk]");
  if (target.id === "select-all") boxes.forEach((box) => (box.checked = target.checked));
  const count = boxes.filter((box) => box.checked).length;
  all("#bulk output").forEach((output) => (output.value = count ? `${count} selected` : ""));
});

addEventListener("click", ({ target }) => target.matches(".dismiss") && target.form.remove());
addEventListener("toggle", ({ target }) => target.open && target.querySelector("textarea")?.focus(), true);

addEventListener("keydown", (event) => {
  const { key, target } = event;
  const entry = target.closest(".entry");
  if (key === "Enter" && (event.ctrlKey || event.metaKey)) return target.form?.requestSubmit();
  if (key === "Escape" && entry) {
    all("details.edit", entry).forEach((editor) => (editor.open = false));
    return entry.focus();
  }
  const isTyping = target.matches("textarea, select, input:not([type=checkbox])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { j: 1, k: -1 }[key];
  if (step) return entries[entries.indexOf(entry) + step]?.focus();
  const scope = key === "u" ? document : entry;
  const control = scope && all("[aria-keyshortcuts]", scope).find((each) => each.ariaKeyShortcuts === key);
  if (!control?.checkVisibility() || event.repeat) return;
  event.preventDefault();
  control.click();
});
