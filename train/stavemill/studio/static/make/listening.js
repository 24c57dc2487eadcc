// The researcher's side of the listening test.

import { byId, element, get } from "../page.js";

export async function showListening(signal) {
  const { path, host, is_loopback, reference } = await get("listening", signal);
  const address = Object.assign(new URL(path, location), host && { hostname: host });
  Object.assign(byId("listening-address"), { href: address, textContent: address });
  byId("loopback-only").hidden = !is_loopback;
  byId("reference").textContent = reference;
}

export async function showResults(signal) {
  const { title, header, rows, note } = await get("results", signal);
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  byId("results-title").textContent = title;
  const table = [header, ...rows];
  // A narrow screen has room for a few models side by side, but not for every column.
  const [first, ...rest] = innerWidth < 860 ? header.map((_, column) => table.map((cells) => cells[column])) : table;
  byId("results-table").replaceChildren(row("th", first), ...rest.map((cells) => row("td", cells)));
  byId("results-table").hidden = !rows.length;
  byId("results-note").textContent = note;
}
