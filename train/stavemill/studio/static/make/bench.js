// The piece being worked on. An edit makes a new piece that names its parent, so undoing only opens that.

import { button, byId, element, fetchChecked, get, plainName, showError, withNotice } from "../page.js";
import { Player } from "../player.js";
import { chosenModel, readForm } from "./form.js";
import { factsOf, markOpen } from "./library.js";
import { Roll } from "./roll.js";

const PASSAGE_BARS = 33; // The longest new piece in 4/4, with its pickup.
const STRETCH_SECONDS = 15;
const GAIN = 1.5;
const DOWNLOADS = {
  wav: "Audio (WAV)",
  midi: "MIDI",
  musicxml: "MusicXML",
  png: "Picture",
  muspy: "MusPy JSON",
  record: "How it was made",
};

let piece, player, roll, passages, drawing;
let chosen = { bars: null, parts: [], muted: [] };
let undone = [];

export const pause = () => player?.pause();

const toggled = (list, item) => (list.includes(item) ? list.filter((each) => each !== item) : [...list, item]);
// Bars are counted as they are played, and a pickup is bar 0.
const lastBar = () => piece.first_bar + piece.bar_edges.length - 2;
const startOf = (bar) => piece.bar_edges[bar - piece.first_bar];

/** The user's own score prints other numbers on some bars, as after a repeat. */
function asWritten([first, last]) {
  const numbers = piece.written_bars.slice(first - piece.first_bar, last - piece.first_bar + 1);
  if (numbers.every((number, at) => number === String(first + at))) return "";
  const runs = [];
  for (const number of numbers) {
    if ([0, 1].includes(number - runs.at(-1)?.at(-1))) runs.at(-1).push(number);
    else runs.push([number]);
  }
  const ranges = runs.map((run) => (run[0] === run.at(-1) ? run[0] : `${run[0]}–${run.at(-1)}`));
  return ` (${ranges.join(", ")} in the sheet music)`;
}

function choose(changes) {
  const { bars, parts } = Object.assign(chosen, changes);
  roll?.show(chosen);
  const names = new Intl.ListFormat("en-GB").format(parts.map((at) => piece.parts[at].name));
  const isAny = Boolean(bars || parts.length);
  const selected = `of ${names || "every part"}${bars ? asWritten(bars) : ""}`;
  byId("selected").textContent = isAny ? selected : "Drag over the roll to select bars and parts.";
  byId("unselect").hidden = !isAny;
  byId("continue").textContent = bars && bars[1] < lastBar() ? `Continue after bar ${bars[1]}` : "Continue";
  byId("accompany").textContent = bars ? "Add a part in these bars" : "Add a part";
}

function selectBars(bars, parts) {
  choose({ bars, parts });
  [byId("first-bar").value, byId("last-bar").value] = bars ?? ["", ""];
}

function mute(part) {
  choose({ muted: toggled(chosen.muted, part) });
  if (player.playing) player.play();
}

/** A long piece is shown a passage at a time, so that its size never slows the page. */
async function drawPassage(signal) {
  const [first, last] = passages[byId("passage").selectedIndex];
  const isSheet = byId("pictures").querySelector(":checked").value === "sheet";
  const path = `pieces/${piece.number}/${isSheet ? "sheet" : "notes"}?first=${first}&last=${last}`;
  const mine = (drawing = get(`${path}&width=${byId("edits").clientWidth}`, signal));
  const { pages, notes } = await mine;
  if (drawing !== mine) return;
  byId("roll").hidden = isSheet;
  byId("sheet").hidden = !isSheet;
  if (isSheet) {
    // As an image, an SVG can run no script and load nothing.
    const alt = `Bars ${first} to ${last}`;
    const images = pages.map((svg) => element("img", { src: `data:image/svg+xml,${encodeURIComponent(svg)}`, alt }));
    return byId("sheet").replaceChildren(...images);
  }
  roll = new Roll(piece, [first, last], notes, {
    onSelect: (bars, parts) => {
      selectBars(bars, parts);
      if (!player.playing) player.seek(startOf(bars[0]));
    },
    onPart: (part) => choose({ parts: toggled(chosen.parts, part).toSorted((a, b) => a - b) }),
    onMute: mute,
  });
  byId("roll").replaceChildren(roll.node);
  roll.show(chosen);
  roll.showPlayhead(player.position, true);
}

const redraw = () => withNotice("Drawing…", drawPassage);
const passageAt = (seconds) => Math.max(0, passages.findLastIndex(([first]) => startOf(first) <= seconds));

function followPlayer({ position }) {
  roll?.showPlayhead(position, true);
  if (passageAt(position) === byId("passage").selectedIndex) return;
  byId("passage").selectedIndex = passageAt(position);
  redraw();
}

function cutPassages() {
  const nBars = piece.bar_edges.length - 1;
  const length = Math.ceil(nBars / Math.ceil(nBars / PASSAGE_BARS));
  passages = [];
  for (let first = piece.first_bar; first <= lastBar(); first += length) {
    passages.push([first, Math.min(first + length - 1, lastBar())]);
  }
  byId("passage").replaceChildren(...passages.map(([first, last]) => new Option(`Bars ${first}–${last}`)));
  byId("passage").hidden = passages.length < 2;
}

export async function openPiece(number, signal) {
  const opened = await get(`pieces/${number}`, signal);
  const isKin = piece && [piece.number, piece.parent].some((each) => each && [number, opened.parent].includes(each));
  const position = isKin ? player.position : 0;
  if (number === piece?.parent) undone.push(piece.number);
  else if (number === undone.at(-1)) undone.pop();
  else undone = [];
  pause();
  [piece, roll] = [opened, null];
  history.replaceState({ piece: number }, "");
  markOpen(number);

  // Versions of one piece share a selection, so that trying again is one click.
  const stillThere = (parts) => parts.filter((at) => isKin && at < piece.parts.length);
  chosen.muted = stillThere(chosen.muted);
  selectBars(isKin && chosen.bars?.[1] <= lastBar() ? chosen.bars : null, stillThere(chosen.parts));

  const soundPath = (start, stop) =>
    `pieces/${number}/sound?start=${start}&stop=${stop}${chosen.muted.map((part) => `&mute=${part}`).join("")}`;
  const { seconds } = piece;
  player = new Player({ seconds, stretchSeconds: STRETCH_SECONDS, soundPath, gain: () => GAIN, onMove: followPlayer });
  player.position = Math.min(chosen.bars ? startOf(chosen.bars[0]) : position, seconds);
  player.show();
  byId("player").replaceChildren(player.node);
  cutPassages();
  byId("passage").selectedIndex = passageAt(player.position);

  byId("title").textContent = `${number}. ${piece.title}`;
  byId("facts").replaceChildren(...factsOf(piece));
  byId("undo").ariaDisabled = !piece.parent;
  byId("redo").ariaDisabled = !undone.length;
  byId("again").hidden = !piece.order;
  byId("empty").hidden = true;
  byId("bench").hidden = false;
  await drawPassage(signal);
}

function download(format) {
  withNotice(`Writing ${DOWNLOADS[format]}…`, async (signal) => {
    const response = await fetchChecked(`pieces/${piece.number}/files/${format}`, { signal });
    const name = response.headers.get("Content-Disposition").split("filename=")[1];
    const href = URL.createObjectURL(await response.blob());
    element("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}

/** An edit takes its model, style and length from the form. Key, meter and speed are the piece's own. */
function editOrder(task, { instrument = [], ...details }) {
  const order = readForm();
  if (!order) return null;
  const styles = Object.entries(order.controls).filter(([name]) => chosenModel().controls[name].is_style);
  return { ...order, task, piece: piece.number, controls: { ...Object.fromEntries(styles), instrument }, ...details };
}

function showModel() {
  const { can_fill, controls } = chosenModel();
  const instruments = controls.instrument?.values ?? [];
  const before = byId("new-part").value;
  const options = instruments.toSorted().map((name) => new Option(plainName(name), name));
  byId("new-part").replaceChildren(...(options.length ? options : [new Option("Any instrument", "")]));
  const likely = [before, "bass", "cello", "piano"].find((name) => instruments.includes(name));
  if (likely) byId("new-part").value = likely;
  for (const id of ["rewrite", "accompany", "new-part"]) byId(id).disabled = !can_fill;
  byId("cannot-fill").hidden = can_fill;
}

function onKey(event) {
  if (!piece || byId("make-view").hidden || event.target.matches("[type=number]")) return;
  const isUndo = event.key.toLowerCase() === "z" && (event.ctrlKey || event.metaKey);
  const hasUseForSpace = event.target.matches("button, select, summary, input:not([type=range])");
  if (isUndo) byId(event.shiftKey ? "redo" : "undo").click();
  else if (event.key === " " && !hasUseForSpace) player.toggle();
  else return;
  event.preventDefault();
}

export function setUpBench({ formats }, { compose, again }) {
  const edit = (task, details) => {
    const order = editOrder(task, details);
    if (order) compose(order);
  };
  const open = (number) => number && withNotice("Opening…", (signal) => openPiece(number, signal));
  byId("continue").onclick = () => edit("continue", { bars: chosen.bars && [piece.first_bar, chosen.bars[1]] });
  byId("accompany").onclick = () =>
    edit("accompany", { bars: chosen.bars, instrument: [byId("new-part").value].filter(Boolean) });
  byId("rewrite").onclick = () => {
    if (chosen.bars || chosen.parts.length) edit("rewrite", { bars: chosen.bars, parts: chosen.parts });
    else showError("Select the bars or the parts to rewrite first.");
  };
  byId("undo").onclick = () => open(piece.parent);
  byId("redo").onclick = () => open(undone.at(-1));
  byId("again").onclick = () => again(piece.order);
  byId("unselect").onclick = () => selectBars(null, []);
  byId("selection").oninput = () => {
    const typed = ["first-bar", "last-bar"].map((id) => Math.round(byId(id).valueAsNumber)).filter(Number.isFinite);
    const bars = typed.map((bar) => Math.max(piece.first_bar, Math.min(bar, lastBar())));
    choose({ bars: bars.length ? [Math.min(...bars), Math.max(...bars)] : null });
  };
  byId("selection").onchange = () => chosen.bars && !player.playing && player.seek(startOf(chosen.bars[0]));
  byId("passage").onchange = ({ target }) => {
    player.seek(startOf(passages[target.selectedIndex][0]));
    redraw();
  };
  byId("pictures").onchange = redraw;
  const offered = Object.keys(DOWNLOADS).filter((format) => [...formats, "record"].includes(format));
  const buttons = offered.map((format) => button(DOWNLOADS[format], () => download(format), { value: format }));
  byId("downloads").append(element("b", {}, "Download"), ...buttons);
  addEventListener("modelchange", showModel);
  addEventListener("keydown", onKey);
}
