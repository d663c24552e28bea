// Fetches this page again until its job has ended, and copies in what has changed. So the words are
// written in one place, and a host that is away needs nothing but another try.

/** @param {Document} page */
function showLocalTimes(page) {
  for (const time of page.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString("en-GB", { dateStyle: "long", timeStyle: "short" });
  }
}

/** @param {Document} page */
const isLive = (page) => page.querySelector("main")?.dataset.live === "yes";

/** @returns {Promise<boolean>} whether to go on */
async function update() {
  const answer = await fetch(location.href, { headers: { accept: "text/html" }, signal: AbortSignal.timeout(10_000) });
  if (answer.status === 410) {
    location.reload();
    return false;
  }
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  if (!answer.ok || !page.getElementById("words")) throw new Error("the host is away");
  showLocalTimes(page);
  document.title = page.title;
  for (const id of ["words", "bar", "files", "away"]) {
    const [shown, fresh] = [document.getElementById(id), page.getElementById(id)];
    // Links differ each time, and replacing one would take the focus from it.
    const isSame = id === "bar" ? shown?.innerHTML === fresh?.innerHTML : shown?.textContent === fresh?.textContent;
    if (fresh && !isSame) shown?.replaceChildren(...fresh.childNodes);
  }
  return isLive(page);
}

showLocalTimes(document);
for (let live = isLive(document); live;) {
  await new Promise((wake) => setTimeout(wake, document.hidden ? 10_000 : 1000));
  live = await update().catch(() => {
    const note = document.getElementById("away");
    if (note && !note.textContent) note.textContent = "We cannot reach the server just now. Your request is safe.";
    return true;
  });
}
