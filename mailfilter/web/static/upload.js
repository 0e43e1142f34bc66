// Send the chosen file as it is, and show how far that has got.

function upload(form) {
  const fields = new FormData(form);
  const query = new URLSearchParams({ name: fields.get("file").name, label: fields.get("label"), back: "/teaching" });
  if (fields.has("force")) query.set("force", "yes");
  const bar = form.querySelector("progress");
  const request = new XMLHttpRequest(); // `fetch` tells nothing of an upload's progress
  return new Promise((resolve, reject) => {
    request.upload.onprogress = (event) => (bar.value = event.total ? event.loaded / event.total : 1);
    request.onload = () => resolve(request.responseText);
    request.onerror = reject;
    request.open("POST", `/upload?${query}`);
    request.setRequestHeader("X-Form-Token", form.dataset.token);
    request.setRequestHeader("Content-Type", "application/octet-stream");
    request.send(fields.get("file"));
  });
}

export function listenToUploads(show) {
  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (form.id !== "upload") return;
    event.preventDefault();
    const [bar, button] = ["progress", "button"].map((name) => form.querySelector(name));
    const answer = upload(form);
    [bar.hidden, button.disabled] = [false, true];
    await Promise.allSettled([answer]);
    [bar.hidden, button.disabled] = [true, false];
    form.reset();
    show(answer);
  });
}
