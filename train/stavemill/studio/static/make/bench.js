// The piece being worked on. An edit makes a new piece that names its parent, so undoing only opens that.

import { button, byId, chip, element, fetchChecked, get, withNotice } from "../page.js";
import { Player } from "../player.js";
import { ChordRow } from "./chords.js";
import { showEdits } from "./edits.js";
import { factsOf, markOpen } from "./library.js";
import { Roll } from "./roll.js";

const PASSAGE_BARS = 33; // The longest new piece in 4/4, with its pickup.
const STRETCH_SECONDS = 15;
const GAIN = 1.5;
const PRESSED_BY_SPACE = "button, select, summary, [type=checkbox], [type=radio]";
const DOWNLOADS = {
  wav: "Audio (WAV)",
  midi: "MIDI",
  musicxml: "MusicXML",
  png: "Picture",
  muspy: "MusPy JSON",
  record: "How it was made",
};

let piece, player, roll, passages, drawing, opening;
let isUsingPointer = false;
const chosen = { bars: null, parts: [], problem: null, muted: [], typed: {}, hearsChords: false };
/** What outlives a reload: the open `piece`, the pieces that were `undone`, and what was `left` chosen in each. */
const tab = { piece: null, undone: [], left: {}, ...JSON.parse(sessionStorage.stavemillBench ?? "{}") };

export const pause = () => player?.pause();
export const lastOpen = () => tab.piece;

const toggled = (list, item) => (list.includes(item) ? list.filter((each) => each !== item) : [...list, item]);
// Bars are counted as they are played, and a pickup is bar 0.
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
  const { bars, parts, problem, typed } = Object.assign(chosen, changes);
  roll?.show(chosen);
  const names = new Intl.ListFormat("en-GB").format(parts.map((at) => piece.parts[at].name));
  const isAny = Boolean(bars || parts.length || problem);
  const selected = problem ?? `of ${names || "every part"}${bars ? asWritten(bars) : ""}`;
  byId("selected").textContent = isAny ? selected : "Drag over the roll to select bars and parts.";
  byId("selected").classList.toggle("error", Boolean(problem));
  byId("unselect").hidden = !isAny;
  byId("typed").hidden = !Object.keys(typed).length;
  showEdits(piece, chosen);
  tab.left[piece.number] = { bars, parts, typed };
  sessionStorage.stavemillBench = JSON.stringify(tab);
}

function selectBars(bars, parts) {
  choose({ bars, parts, problem: null });
  [byId("first-bar").value, byId("last-bar").value] = bars ?? ["", ""];
}

function readBars() {
  const typed = ["first-bar", "last-bar"].map((id) => Math.round(byId(id).valueAsNumber)).filter(Number.isFinite);
  const isOutside = typed.some((bar) => bar < piece.first_bar || bar > piece.last_bar);
  const bars = typed.length && !isOutside ? [Math.min(...typed), Math.max(...typed)] : null;
  choose({ bars, problem: isOutside ? `This piece has bars ${piece.first_bar} to ${piece.last_bar}.` : null });
}

function chooseSound(changes) {
  choose(changes);
  if (player.playing) player.play();
}

function typeChords(texts) {
  const typed = Object.entries({ ...chosen.typed, ...Object.fromEntries(texts) });
  chooseSound({ typed: Object.fromEntries(typed.filter(([bar, text]) => text && bar <= piece.last_bar)) });
}

function soundPath(number, start, stop) {
  const query = new URLSearchParams({ start, stop });
  for (const part of chosen.muted) query.append("mute", part);
  if (chosen.hearsChords) {
    query.append("chords", "");
    for (const [bar, text] of Object.entries(chosen.typed)) query.append("typed", `${bar}:${text}`);
  }
  return `pieces/${number}/sound?${query}`;
}

async function showSheet(pages, [first, last]) {
  // As an image, an SVG can run no script and load nothing.
  const alt = `Bars ${first} to ${last}`;
  const images = pages.map((svg) => element("img", { src: `data:image/svg+xml,${encodeURIComponent(svg)}`, alt }));
  const sheet = byId("sheet");
  sheet.replaceChildren(...images);
  await Promise.allSettled(images.map((image) => image.decode()));
  const share = (player.position - startOf(first)) / (startOf(last + 1) - startOf(first));
  sheet.scrollTop = share * sheet.scrollHeight - sheet.clientHeight / 3;
}

function showRoll(notes, chords, [first, last]) {
  const onHear = () => chooseSound({ hearsChords: !chosen.hearsChords });
  roll = new Roll(piece, [first, last], notes, new ChordRow(chords, first, { onType: typeChords, onHear }), {
    onSelect: (bars, parts) => {
      selectBars(bars, parts);
      if (!player.playing) player.seek(startOf(bars[0]));
    },
    onPart: (part) => choose({ parts: toggled(chosen.parts, part).toSorted((a, b) => a - b) }),
    onMute: (part) => chooseSound({ muted: toggled(chosen.muted, part) }),
  });
  byId("roll").replaceChildren(roll.node);
  roll.show(chosen);
  roll.showPlayhead(player.position);
  roll.scrollToPlayhead();
}

/** A long piece is shown a passage at a time, so that its size never slows the page. */
async function drawPassage(signal) {
  const passage = passages[byId("passage").selectedIndex];
  const isSheet = byId("pictures").querySelector(":checked").value === "sheet";
  const path = `pieces/${piece.number}/${isSheet ? "sheet" : "notes"}?first=${passage[0]}&last=${passage[1]}`;
  const mine = (drawing = get(`${path}&width=${byId("edits").clientWidth}`, signal));
  // The last picture keeps its place, so that the page does not jump, but is no longer shown.
  byId("picture").className = "stale";
  try {
    const { pages, notes, chords } = await mine;
    if (drawing !== mine) return;
    byId("picture").className = "";
    byId("roll").hidden = isSheet;
    byId("sheet").hidden = !isSheet;
    if (isSheet) await showSheet(pages, passage);
    else showRoll(notes, chords, passage);
  } catch (error) {
    if (drawing === mine) byId("picture").className = "stale undrawn";
    throw error;
  }
}

const redraw = () => withNotice("Drawing…", drawPassage);
const passageAt = (seconds) => Math.max(0, passages.findLastIndex(([first]) => startOf(first) <= seconds));

function followPlayer({ position }) {
  roll?.showPlayhead(position);
  if (passageAt(position) === byId("passage").selectedIndex) return;
  byId("passage").selectedIndex = passageAt(position);
  redraw();
}

function cutPassages() {
  const nBars = piece.bar_edges.length - 1;
  const length = Math.ceil(nBars / Math.ceil(nBars / PASSAGE_BARS));
  passages = [];
  for (let first = piece.first_bar; first <= piece.last_bar; first += length) {
    passages.push([first, Math.min(first + length - 1, piece.last_bar)]);
  }
  byId("passage").replaceChildren(...passages.map(([first, last]) => new Option(`Bars ${first}–${last}`)));
  byId("passage").hidden = passages.length < 2;
}

/**
 * Versions of one piece share a selection, so that trying again is one click. A version that lacks some of it opens
 * with none: what remained could mean more than was chosen, as no part means all. With nothing to carry, a version
 * gets its own last selection back.
 */
function carrySelection(before, isNew) {
  const placeOf = (at) => piece.parts.findIndex(({ name }) => name === before.parts[at].name);
  const fits = ({ bars, parts }) =>
    (!bars || bars[1] <= piece.last_bar) && parts.every((at) => at >= 0 && at < piece.parts.length);
  const own = tab.left[piece.number];
  const carried = before && { bars: chosen.bars, parts: chosen.parts.map(placeOf) };
  if (before && isNew && piece.task === "accompany") {
    const isAdded = (at) => !before.parts.some(({ name }) => name === piece.parts[at].name);
    const added = [...piece.parts.keys()].filter(isAdded);
    if (added.length) carried.parts = added;
  }
  const isCarried = carried && (carried.bars || carried.parts.length) && !(isNew && piece.first_new_bar);
  const wanted = isCarried ? carried : own;
  const { bars = null, parts = [] } = wanted && fits(wanted) ? wanted : {};
  chosen.muted = before ? chosen.muted.map(placeOf).filter((at) => at >= 0) : [];
  chosen.typed = own?.typed ?? {};
  selectBars(bars, parts);
}

function showTakes() {
  const hadFocus = byId("takes").contains(document.activeElement);
  const takes = piece.takes.map((each, at) => chip("radio", "take", each, `Take ${at + 1}`, each === piece.number));
  byId("takes").replaceChildren(...takes);
  byId("takes").hidden = takes.length < 2;
  if (hadFocus) byId("takes").querySelector(":checked")?.focus();
}

/** `isNew` says that the piece has just been made. */
export async function openPiece(number, signal, isNew = false) {
  const mine = (opening = get(`pieces/${number}`, signal));
  const opened = await mine;
  if (opening !== mine) return;
  const family = (each) => [each.number, each.task !== "new" && each.parent, ...each.takes].filter(Boolean);
  const before = piece && family(piece).some((each) => family(opened).includes(each)) ? piece : null;
  const isOtherTake = Boolean(before?.takes.includes(number));
  const [position, wasPlaying] = [before ? player.position : 0, player?.playing];
  if (number === piece?.parent) tab.undone.push(piece.number);
  else if (number === tab.undone.at(-1)) tab.undone.pop();
  else if (number !== tab.piece) tab.undone = [];
  if (isNew) delete tab.left[number];
  pause();
  [piece, roll, tab.piece] = [{ ...opened, last_bar: opened.first_bar + opened.bar_edges.length - 2 }, null, number];
  markOpen(number);
  carrySelection(before, isNew);

  player = new Player({
    seconds: piece.seconds,
    stretchSeconds: STRETCH_SECONDS,
    soundPath: (start, stop) => soundPath(number, start, stop),
    gain: () => GAIN,
    onMove: followPlayer,
  });
  const firstBar = chosen.bars?.[0] ?? (isNew || isOtherTake ? piece.first_new_bar : null);
  player.position = Math.min(firstBar === null ? position : (startOf(firstBar) ?? 0), piece.seconds);
  player.show();
  byId("player").replaceChildren(player.node);
  cutPassages();
  byId("passage").selectedIndex = passageAt(player.position);

  byId("title").textContent = `${number}. ${piece.title}`;
  byId("facts").replaceChildren(...factsOf(piece));
  byId("undo").ariaDisabled = !piece.parent;
  byId("redo").ariaDisabled = !tab.undone.length;
  byId("again").hidden = !piece.order;
  byId("empty").hidden = true;
  byId("bench").hidden = false;
  showTakes();
  if (isOtherTake && wasPlaying) player.play();
  await drawPassage(signal);
}

function download(format) {
  withNotice(`Writing ${DOWNLOADS[format]}…`, async (signal) => {
    const response = await fetchChecked(`pieces/${piece.number}/files/${format}`, { signal });
    const [, name] = response.headers.get("Content-Disposition").split("filename*=UTF-8''");
    const href = URL.createObjectURL(await response.blob());
    element("a", { href, download: decodeURIComponent(name) }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}

/** Space belongs to a control that was reached by keyboard. After a click, it plays. */
function onKey(event) {
  if (event.key === "Tab") isUsingPointer = false;
  if (!piece || byId("make-view").hidden || event.target.matches("[type=text]")) return;
  const isUndo = event.key.toLowerCase() === "z" && (event.ctrlKey || event.metaKey);
  const hasUseForSpace = !isUsingPointer && event.target.matches(PRESSED_BY_SPACE);
  const isDown = event.type === "keydown";
  if (isUndo && !event.target.matches("[type=number]")) isDown && byId(event.shiftKey ? "redo" : "undo").click();
  else if (event.key === " " && !hasUseForSpace) isDown && !event.repeat && player.toggle();
  else return;
  event.preventDefault();
}

export function setUpBench({ formats }, again) {
  const open = (number) => number && withNotice("Opening…", (signal) => openPiece(number, signal));
  byId("undo").onclick = () => open(piece.parent);
  byId("redo").onclick = () => open(tab.undone.at(-1));
  byId("takes").onchange = ({ target }) => open(Number(target.value));
  byId("again").onclick = () => again(piece.order);
  byId("unselect").onclick = () => selectBars(null, []);
  byId("untype").onclick = () => chooseSound({ typed: {} });
  byId("selection").oninput = readBars;
  byId("selection").onchange = () => chosen.bars && !player.playing && player.seek(startOf(chosen.bars[0]));
  byId("passage").onchange = ({ target }) => {
    player.seek(startOf(passages[target.selectedIndex][0]));
    redraw();
  };
  byId("pictures").onchange = byId("draw").onclick = redraw;
  const offered = Object.keys(DOWNLOADS).filter((format) => [...formats, "record"].includes(format));
  const buttons = offered.map((format) => button(DOWNLOADS[format], () => download(format), { value: format }));
  byId("downloads").append(element("b", {}, "Download"), ...buttons);
  addEventListener("pointerdown", () => (isUsingPointer = true));
  // Some browsers press a button as Space comes up.
  for (const type of ["keydown", "keyup"]) addEventListener(type, onKey);
}
