// The researcher's side of the listening test.

import { byId, element, get, showError } from "../page.js";

const REFRESH_SECONDS = 5;

let shown;

export async function showListening(signal) {
  const { path, host, is_loopback, reference } = await get("listening", signal);
  const address = Object.assign(new URL(path, location), host && { hostname: host });
  Object.assign(byId("listening-address"), { href: address, textContent: address });
  byId("loopback-only").hidden = !is_loopback;
  byId("reference").textContent = reference;
}

/** A table that would be cut off at the side becomes a list for each model. */
function fitResults() {
  const table = byId("results-table");
  table.classList.remove("stacked");
  table.classList.toggle("stacked", table.offsetWidth > table.parentNode.clientWidth);
}

export async function showResults(signal) {
  const results = await get("results", signal);
  // Drawing the same table again would drop a selection that is being copied.
  if (JSON.stringify(results) !== shown) {
    shown = JSON.stringify(results);
    const { title, header, rows, note } = results;
    const cell = (tag, words, column) => {
      const node = element(tag, {}, words);
      node.dataset.heading = header[column];
      return node;
    };
    const row = (tag, cells) => element("tr", {}, ...cells.map((words, column) => cell(tag, words, column)));
    byId("results-title").textContent = title;
    byId("results-table").replaceChildren(row("th", header), ...rows.map((cells) => row("td", cells)));
    byId("results-table").hidden = !rows.length;
    byId("results-note").textContent = note;
  }
  fitResults();
}

addEventListener("resize", fitResults);
setInterval(() => {
  if (!document.hidden && !byId("results-view").hidden) showResults().catch((error) => showError(error.message));
}, 1000 * REFRESH_SECONDS);
