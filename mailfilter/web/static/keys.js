// The selection in a list of mail, and the keyboard.

const VERBS = { h: "ham", s: "spam", r: "release", a: "allow", b: "block" };
const all = (selector) => [...document.querySelectorAll(selector)];

export function showSelection() {
  const everything = document.querySelector("[data-all]");
  if (!everything) return;
  const count = all(".pick :checked").length;
  everything.checked = count > 0 && count === all(".pick").length;
  everything.indeterminate = count > 0 && !everything.checked;
  document.querySelector("[data-count]").textContent = count ? `${count} selected` : "Select all";
  for (const button of all("[data-for-selection] button")) button.disabled = !count;
}

document.addEventListener("change", (event) => {
  if ("all" in event.target.dataset) {
    for (const box of all(".pick input")) box.checked = event.target.checked;
  }
  showSelection();
});

// Coming back from a message, go on from its row.
document.addEventListener("click", (event) => {
  if (event.target.closest(".what")) history.replaceState(event.target.closest("[data-id]").id, "");
});
addEventListener("pageshow", () => {
  document.getElementById(history.state)?.querySelector(".what").focus({ preventScroll: true });
  showSelection();
});

function move(row, step) {
  const rows = all("[data-id]");
  const next = rows[row ? rows.indexOf(row) + step : 0];
  next?.querySelector(".what").focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

// A key acts on the selection, or else on the row that has the focus.
export function listenToKeys(send) {
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input:not([type=checkbox]), select");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    const row = document.activeElement.closest("[data-id]");
    const control = all("[data-key]").findLast((each) => each.dataset.key === event.key);
    const verb = VERBS[event.key];
    if (event.key === "j" || event.key === "k") {
      move(row, event.key === "j" ? 1 : -1);
    } else if (event.repeat) {
      return;
    } else if (control) {
      control.matches("button") ? control.click() : control.focus();
    } else if (event.key === "Enter" && event.target.matches(".pick input")) {
      row.querySelector(".what").click();
    } else if (event.key === "x") {
      row?.querySelector(".pick input")?.click();
    } else if (verb && all(".pick :checked").length) {
      document.querySelector(`[data-verb=${verb}]`).click();
    } else if (verb && row) {
      const fields = new FormData(row.closest("form"));
      fields.set("do", `${verb} ${row.dataset.id}`);
      send(row.closest("form"), fields);
      if (verb === "ham" || verb === "spam") move(row, 1); // a second `r` must not deliver the next
    } else {
      return;
    }
    event.preventDefault();
  });
}
