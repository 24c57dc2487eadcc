// The listening test, as a volunteer sees it: first the quality of every piece, then the match with its condition.

import { button, byId, chip, element, plainName, post, sleep, withNotice } from "../page.js";
import { Player } from "../player.js";
import { loudness } from "./loudness.js";

const LISTENING_SECONDS = 10;
const TARGET_LUFS = -23;
const MOST_UNANSWERED = 20;
const DOUBLE_CLICK_SECONDS = 0.5;
const QUESTIONS = {
  coherence: ["Coherence", "Does it hang together, with a steady beat and few stray notes?"],
  harmony: ["Harmony", "Do the notes sound good together?"],
  arrangement: ["Arrangement", "Are the instruments used well, and do they fit each other?"],
  overall: ["Overall", "All in all, is it pleasant, and close to real music?"],
  adherence: ["Match", "Does it sound like the description?"],
};

// A tab keeps to its own listener, whoever begins in another tab.
let listener, round, player;
const drafts = new Map();
const gains = new WeakMap();

const knownListeners = () => (localStorage.stavemillListener ?? "").split(" ").filter(Boolean);

async function show(id) {
  player?.pause();
  const main = document.querySelector("main");
  for (const section of main.children) section.hidden = section.id !== id;
  byId(id).querySelector("h2").focus({ preventScroll: true });
  scrollTo(0, 0);
  // The second half of a double click must not land on what has just appeared.
  main.classList.add("settling");
  await sleep(DOUBLE_CLICK_SECONDS);
  main.classList.remove("settling");
}

/** One loudness for all, so that no piece is preferred for being louder. */
function evenGain(sound) {
  if (!gains.has(sound)) gains.set(sound, 10 ** ((TARGET_LUFS - (loudness(sound) ?? TARGET_LUFS)) / 20));
  return gains.get(sound);
}

function question(criterion, saved) {
  const [name, words] = QUESTIONS[criterion];
  const marks = [1, 2, 3, 4, 5].map((mark) => chip("radio", criterion, mark, mark, mark === saved));
  return element(
    "fieldset",
    { id: criterion, onchange: () => byId(criterion).classList.remove("skipped") },
    element("legend", {}, name),
    element("p", { className: "hint" }, words),
    element("div", { className: "chips scale" }, ...marks),
    element("div", { className: "ends hint" }, element("span", {}, "Not at all"), element("span", {}, "Very much")),
    element("p", { className: "reminder error" }, "Please answer this question too."),
  );
}

function showGate(piece) {
  const needed = piece.marks ? 0 : Math.min(LISTENING_SECONDS, 0.9 * piece.seconds);
  const left = Math.ceil(needed - player.heardSeconds);
  byId("questions").disabled = left > 0 && player.heardSeconds === 0;
  byId("save").disabled = left > 0;
  byId("gate").textContent = left > 0 ? `Listen for ${left} more ${left > 1 ? "seconds" : "second"} to go on.` : "";
}

/** The marks that a piece's page holds, whether or not they are saved, and how long it has played. */
function draftOf(piece) {
  const key = `${listener} ${round.criteria} ${piece.id}`;
  if (!drafts.has(key)) drafts.set(key, { marks: null, heardSeconds: 0, unanswered: [] });
  return drafts.get(key);
}

async function save(at, marks, signal) {
  const { id, marks: replaces } = round.pieces[at];
  const draft = draftOf(round.pieces[at]);
  // Marks whose answer never came may have been stored all the same.
  const { unanswered } = draft;
  draft.unanswered = [...unanswered, marks].slice(-MOST_UNANSWERED);
  try {
    round = await post("marks", { listener, piece: id, marks, replaces, unanswered }, signal);
  } catch (error) {
    if (error.status !== 409) throw error;
    Object.assign(draft, { marks: null, unanswered: [] });
    await carryOn(listener, signal);
    throw error;
  }
  Object.assign(draft, { marks: null, unanswered: [] });
  showStep(at + 1);
}

function showPiece(at) {
  const piece = round.pieces[at];
  const draft = draftOf(piece);
  const noun = round.shows_conditions ? "Match" : "Piece";
  byId("heading").textContent = `${noun} ${at + 1} of ${round.pieces.length}`;
  Object.assign(byId("progress"), { max: round.pieces.length, value: at });
  const wishes = Object.entries(piece.condition ?? {}).flatMap(([title, values]) => [
    element("dt", {}, title),
    element("dd", {}, values.map(plainName).join(", ")),
  ]);
  byId("condition").replaceChildren(...wishes);
  const shown = draft.marks ?? piece.marks;
  byId("questions").replaceChildren(...round.criteria.map((name) => question(name, shown?.[name])));
  Object.assign(byId("back"), { hidden: at === 0, onclick: () => showStep(at - 1) });
  show("piece");
  const soundPath = () => `sounds/${piece.id}`;
  const onMove = ({ heardSeconds }) => {
    draft.heardSeconds = heardSeconds;
    showGate(piece);
  };
  player = new Player({ seconds: piece.seconds, soundPath, gain: evenGain, onMove });
  player.heardSeconds = draft.heardSeconds;
  byId("player").replaceChildren(player.node);
  showGate(piece);

  const readMarks = () =>
    Object.fromEntries([...new FormData(byId("piece"))].map(([name, mark]) => [name, Number(mark)]));
  byId("questions").oninput = () => (draft.marks = readMarks());
  let isSaving = false;
  byId("piece").onsubmit = async (event) => {
    event.preventDefault();
    const marks = readMarks();
    const skipped = round.criteria.filter((name) => !marks[name]).map(byId);
    for (const each of skipped) each.classList.add("skipped");
    skipped[0]?.querySelector("input").focus({ preventScroll: true });
    skipped[0]?.scrollIntoView({ block: "center" });
    if (skipped.length || isSaving) return;
    isSaving = true;
    await withNotice("Saving…", (signal) => save(at, marks, signal));
    isSaving = false;
  };
}

function showStep(at) {
  if (at < round.pieces.length) showPiece(at);
  else show(round.is_last ? "end" : "interval");
}

function showRound(next) {
  round = next;
  const open = round.pieces.findIndex((piece) => !piece.marks);
  showStep(open < 0 ? round.pieces.length : open);
}

async function carryOn(id, signal) {
  const next = await post("round", { listener: id }, signal);
  listener = id;
  showRound(next);
}

async function begin(signal, say) {
  let samples;
  while (!(samples = await post("samples", {}, signal)).are_ready) {
    say(`The pieces are being composed: ${Math.round(100 * samples.share)}%…`);
  }
  const { listener: id } = await post("listeners", {}, signal);
  localStorage.stavemillListener = [...knownListeners(), id].join(" ");
  await carryOn(id, signal);
}

function progress({ n_rated, n_pieces, is_second_part }) {
  if (is_second_part) return `${n_rated} of ${n_pieces} pieces rated in the second part`;
  return n_rated < n_pieces ? `${n_rated} of ${n_pieces} pieces rated` : "the first part is done";
}

async function welcome(signal) {
  const known = { listeners: knownListeners().slice(-100) };
  const { unfinished, has_finished, minutes, has_second_part } = await post("unfinished", known, signal);
  const choices = unfinished.map((test) => {
    const when = new Date(test.rated_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    const carry = () => withNotice("Finding your place…", (signal) => carryOn(test.listener, signal));
    return button(`Carry on: ${progress(test)}, last saved on ${when}`, carry);
  });
  const words = element("p", {}, "A test was left unfinished in this browser. Is it yours?");
  byId("unfinished").replaceChildren(...(choices.length ? [words, ...choices] : []));
  byId("minutes").textContent = minutes;
  byId("second-part").hidden = !has_second_part;
  byId("finished").hidden = !has_finished;
  byId("begin").textContent = choices.length || has_finished ? "I am somebody else: begin afresh" : "Start";
  show("welcome");
}

byId("begin").onclick = async ({ target }) => {
  target.disabled = true;
  await withNotice("Getting the pieces ready…", begin);
  target.disabled = false;
};
byId("reveal").onclick = () =>
  withNotice("Saving…", async (signal) => showRound(await post("conditions", { listener }, signal)));
byId("interval-back").onclick = byId("end-back").onclick = () => showStep(round.pieces.length - 1);
byId("next-person").onclick = () => withNotice("One moment…", welcome);
withNotice("One moment…", welcome);
