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

export function listenToUploads(show, say) {
  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (form.id !== "upload") return;
    event.preventDefault();
    if (form.elements.file.files[0].size > form.dataset.room) {
      return say(`There is room for an upload of ${Math.floor(form.dataset.room / 2 ** 20)} MB at most.`);
    }
    const [bar, button] = ["progress", "button"].map((name) => form.querySelector(name));
    const answer = upload(form);
    [bar.hidden, button.disabled] = [false, true];
    await Promise.allSettled([answer]);
    [bar.hidden, button.disabled] = [true, false];
    form.reset();
    show(answer);
  });
}
