// A card for each piece on disk, newest first.

import { button, byId, element, get, withNotice } from "../page.js";

let actions, openNumber;
const shown = new Map();

export function factsOf(card) {
  return Object.entries(card.facts).flatMap(([name, words]) => [element("dt", {}, name), element("dd", {}, words)]);
}

function drawCard(card) {
  const open = button("Open", () => actions.open(card.number), { className: "open" });
  const again = button("Again with these settings", () => actions.again(card.order), { className: "again" });
  again.hidden = !card.order;
  return element(
    "article",
    { className: "card piece", id: `piece-${card.number}` },
    element("h3", {}, `${card.number}. ${card.title}`),
    element("dl", { className: "facts" }, ...factsOf(card)),
    element("div", { className: "row" }, open, again),
  );
}

export function markOpen(number) {
  openNumber = number;
  for (const [each, node] of shown) node.ariaCurrent = each === number ? "true" : null;
}

async function showCards(query, signal) {
  const { cards, n_pieces } = await get(`pieces?${query}`, signal);
  for (const card of cards.filter(({ number }) => !shown.has(number))) {
    const older = [...shown.keys()].filter((number) => number < card.number);
    shown.set(card.number, drawCard(card));
    byId("cards").insertBefore(shown.get(card.number), shown.get(Math.max(...older)) ?? null);
  }
  markOpen(openNumber);
  byId("library").hidden = !shown.size;
  byId("older").hidden = shown.size >= n_pieces;
  return cards.at(-1)?.number;
}

/** Another tab or program may have made any number of pieces since the last look. */
export async function showNewest(signal) {
  const newestShown = shown.size ? Math.max(...shown.keys()) : Infinity;
  let oldest = await showCards("", signal);
  while (oldest > newestShown + 1) oldest = await showCards(`before=${oldest}`, signal);
}

export function setUpLibrary(studio, given) {
  actions = given;
  byId("kept-in").textContent = `Every version is kept, in ${studio.folder}`;
  addEventListener("focus", () => showNewest().catch(() => {}));
  byId("older").onclick = () =>
    withNotice("Looking…", (signal) => showCards(`before=${Math.min(...shown.keys())}`, signal));
}
