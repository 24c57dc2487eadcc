// The researcher's page: its three views, and the requests that bring a new piece.

import { byId, fetchChecked, get, post, withNotice } from "../page.js";
import { lastOpen, openPiece, pause, setUpBench } from "./bench.js";
import { setUpEdits } from "./edits.js";
import { fillForm, setUpForm } from "./form.js";
import { setUpLibrary, showNewest } from "./library.js";
import { showListening, showResults } from "./listening.js";

const DOING = { continue: "Continuing", accompany: "Adding a part", rewrite: "Rewriting" };

let isComposing = false;

function showView() {
  const view = byId(`${location.hash.slice(1)}-view`) ?? byId("make-view");
  for (const section of document.querySelectorAll("main > section")) section.hidden = section !== view;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = `${link.hash.slice(1)}-view` === view.id ? "page" : null;
  }
  pause();
  if (view.id === "test-view") withNotice("One moment…", showListening);
  if (view.id === "results-view") withNotice("Counting…", showResults);
}

async function bringIn(number, signal, isNew) {
  await Promise.all([showNewest(signal), openPiece(number, signal, isNew)]);
  byId("bench").scrollIntoView({ block: "nearest" });
}

/** Follow the job that `start` gives, until its piece is on the bench. */
async function followJob(start, doing = "Composing") {
  if (isComposing) return;
  isComposing = true;
  // Not `disabled`, which would take the focus from the button that was pressed.
  for (const id of ["compose", "edits"]) byId(id).ariaDisabled = true;
  await withNotice(`${doing}…`, async (signal, say) => {
    signal.onabort = () => post("job/cancel", {}).catch(() => {});
    let job = await start(signal);
    while (job.is_running) {
      say(`${doing}… ${Math.round(100 * job.share)}%`);
      job = await get(`job?id=${job.id}`, signal);
    }
    if (job.error) throw new Error(job.error);
    if (job.piece) await bringIn(job.piece, signal, true);
  });
  for (const id of ["compose", "edits"]) byId(id).ariaDisabled = null;
  isComposing = false;
}

const compose = (order) => followJob((signal) => post("pieces", order, signal), DOING[order.task]);

function again(order) {
  if (order.task === "new" && !isComposing) fillForm(order);
  compose(order);
}

function upload(file, maxBytes) {
  withNotice(`Reading ${file.name}…`, async (signal) => {
    // The studio would hang up before so much had been sent, and the browser would then give no reason.
    if (file.size > maxBytes) {
      const limit = maxBytes.toLocaleString("en");
      throw new Error(`${file.name}: the file has more than ${limit} bytes, which is the limit.`);
    }
    const options = { method: "POST", body: file, signal };
    const { piece } = await (await fetchChecked(`uploads?name=${encodeURIComponent(file.name)}`, options)).json();
    await bringIn(piece, signal, true);
  });
}

async function setUp(signal) {
  const studio = await get("studio", signal);
  setUpBench(studio, again);
  setUpEdits(compose);
  setUpForm(studio, compose);
  setUpLibrary(studio, { again, open: (number) => withNotice("Opening…", (signal) => bringIn(number, signal)) });
  byId("open").onclick = () => byId("upload").click();
  byId("upload").onchange = ({ target }) => {
    if (target.files.length) upload(target.files[0], studio.max_upload_bytes);
    target.value = "";
  };
  addEventListener("hashchange", showView);
  showView();
  if (studio.job) followJob(() => studio.job);
  // A card needs its whole score read, so the piece does not wait for the cards.
  if (!studio.newest) return;
  await openPiece(Math.min(lastOpen() ?? Infinity, studio.newest), signal).finally(() => showNewest(signal));
}

withNotice("Opening the studio…", setUp);
