// Forms are sent without leaving the screen, which is then drawn anew from the server's own HTML.

import { listenToKeys, showSelection } from "./keys.js";
import { listenToUploads } from "./upload.js";

const BY_ITSELF = { headers: { "X-By-Itself": "1" } }; // such a request keeps no session alive
const all = (selector) => [...document.querySelectorAll(selector)];
let timer;
let sending = Promise.resolve();
let latest = 0; // an answer that a later request has overtaken is dropped

function say(text) {
  const notice = Object.assign(document.createElement("div"), { className: "notice bad" });
  notice.append(Object.assign(document.createElement("p"), { textContent: text }));
  document.querySelector("#notices").replaceChildren(notice);
}

// Rows stay where they are, so that no click lands on another. One that is gone is greyed out.
function keepRows(page) {
  const [old, fresh] = [document, page].map((each) => each.querySelector("[data-steady]"));
  if (!old) return;
  const rows = [...old.children].map((row) => page.getElementById(row.id) ?? row);
  const mayGo = location.pathname !== "/mail" && location.pathname !== "/";
  for (const row of rows) row.classList.toggle("gone", mayGo && old.contains(row));
  if (fresh) fresh.replaceChildren(...rows);
  else if (old.closest(".list")) page.querySelector("main").replaceWith(document.querySelector("main").cloneNode(true));
}

function draw(html, takesNewRows) {
  const page = new DOMParser().parseFromString(html, "text/html");
  const failure = page.querySelector("[data-failure]");
  if (failure) return say(failure.textContent);
  if (!page.querySelector("#notices")) return location.reload(); // logged out

  const focused = document.activeElement;
  const row = focused.closest("[data-id]");
  const chosen = all(".pick :checked").map((box) => box.value);
  if (!takesNewRows) keepRows(page);
  // What a person has typed, chosen, opened or waited for stays.
  const isRuleMade = page.querySelector("form.notice:last-child:not(.bad)");
  for (const id of ["upload", "headers", "search", "whom", "for", ...(isRuleMade ? [] : ["new-rule"])]) {
    const [old, fresh] = [document, page].map((each) => each.getElementById(id));
    if (old && fresh) fresh.replaceWith(old);
  }
  document.querySelector("main").replaceWith(page.querySelector("main"));
  document.querySelector("#notices").replaceChildren(...page.querySelector("#notices").children);

  for (const box of all(".pick input")) box.checked = chosen.includes(box.value);
  (document.getElementById(row?.id)?.querySelector(".what") ?? focused).focus({ preventScroll: true });
  begin();
}

async function show(request, takesNewRows = false) {
  const number = ++latest;
  clearTimeout(timer);
  try {
    const html = await request;
    if (number === latest) draw(html, takesNewRows);
  } catch {
    say("The filter does not answer. Load the page anew to see what was done.");
  }
}

const text = (response) => response.text();
const refresh = (takesNewRows) => show(fetch(location.href, BY_ITSELF).then(text), takesNewRows);

// One after another, since their order matters.
function send(form, fields) {
  const options = { method: "POST", body: new URLSearchParams(fields) };
  const post = () => fetch(form.getAttribute("action"), options).then(text);
  sending = sending.then(post, post);
  if (!fields.get("do")?.includes(" ") && fields.has("id")) {
    for (const box of all(".pick input")) box.checked = false;
    showSelection();
  }
  show(sending);
}

async function followTasks() {
  const number = latest;
  const running = await fetch("/tasks", BY_ITSELF).then((answer) => answer.json()).catch(() => ({}));
  if (number !== latest) return;
  for (const shown of all("[data-task]")) {
    const task = running[shown.dataset.task];
    if (!task) return refresh();
    const count = task.total ? ` ${task.done} of ${task.total}` : task.done ? `: ${task.done}` : "";
    shown.querySelector(".step").textContent = task.step + count;
    const bar = shown.querySelector("progress");
    if (task.total) bar.value = task.done / task.total;
    else bar.removeAttribute("value");
  }
  timer = setTimeout(followTasks, 200);
}

function begin() {
  showSelection();
  const seconds = document.querySelector("[data-refresh]")?.dataset.refresh;
  if (all("[data-task]").length) timer = setTimeout(followTasks, 100);
  else if (seconds) timer = setTimeout(() => refresh(true), 1000 * seconds);
  for (const link of all("[data-follow]")) location.replace(link.href);
  for (const place of all("[data-load]")) {
    fetch(place.dataset.load, BY_ITSELF).then(async (answer) => {
      const part = new DOMParser().parseFromString(await answer.text(), "text/html");
      place.replaceChildren(...(answer.ok ? part.body.children : ["They could not be looked up."]));
    });
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post" || "leaves" in form.dataset) return;
  event.preventDefault();
  const fields = new FormData(form, event.submitter);
  const count = fields.get("do") === "release" ? fields.getAll("id").length : 0;
  const question = count > 1 ? `Deliver ${count} messages? That cannot be undone.` : event.submitter?.dataset.confirm;
  if (!question || confirm(question)) send(form, fields);
});

if (matchMedia("(max-width: 820px)").matches) for (const each of all("[data-folds]")) each.open = false;
listenToKeys(send);
listenToUploads(show, say);
begin();
