// The piano roll of a passage: a lane for each part, under a ruler of bars. Higher notes are higher up.

import { button, element } from "../page.js";

const COLOURS = ["#3b78e7", "#e8792b", "#1f9e74", "#d94a66", "#9268d4", "#b89400", "#17a5c4", "#d667b5"];
const DRUM_COLOUR = "#8a8f9c";
const MIN_PITCHES = 14;
const SHADES = 4;
const PIXELS_BEFORE_PLAYHEAD = 60;

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** Louder notes are darker. There is a path for each shade, since a node for each note would be slow. */
function drawNotes(notes, edges) {
  const [left, span] = [edges[0], edges.at(-1) - edges[0]];
  const pitches = notes.length ? [...new Set(notes.map((note) => note[2]))] : [60];
  const [low, high] = [Math.min(...pitches), Math.max(...pitches)];
  const margin = Math.max(0.08 * (high - low), (MIN_PITCHES - high + low) / 2);
  const height = high - low + 2 * margin;
  const viewBox = `${left} 0 ${span} ${height}`;
  const label = `${notes.length} notes`;
  const picture = shape("svg", { viewBox, preserveAspectRatio: "none", role: "img", "aria-label": label });
  picture.append(shape("path", { class: "barlines", d: edges.map((x) => `M${x} 0V${height}`).join("") }));
  const gap = span / 900;
  const stroke = ([start, seconds, pitch]) => `M${start} ${high + margin - pitch}h${Math.max(seconds - gap, 2 * gap)}`;
  for (const [shade, alike] of Map.groupBy(notes, (note) => Math.floor((note[4] * SHADES) / 128))) {
    const opacity = 0.55 + (0.45 * (shade + 1)) / SHADES;
    picture.append(shape("path", { class: "notes", d: alike.map(stroke).join(""), opacity }));
  }
  return picture;
}

export class Roll {
  constructor(piece, [first, last], notes, chords, { onSelect, onPart, onMute }) {
    // The second at which each bar starts, then the end of the last.
    const edges = piece.bar_edges.slice(first - piece.first_bar, last - piece.first_bar + 2);
    Object.assign(this, { first, last, edges, chords });
    const numbers = this.edges.slice(1).map((_, at) => {
      const number = element("span", {}, first + at);
      number.style.left = `${100 * this.share(this.edges[at])}%`;
      return number;
    });
    this.ruler = element("div", { className: "lane ruler" }, ...numbers, element("div", { className: "chosen" }));
    const notesOf = Map.groupBy(notes, (note) => note[3]);
    this.rows = piece.parts.map((part, at) => {
      const box = element("input", { type: "checkbox", onchange: () => onPart(at) });
      const name = element("label", { title: part.name }, box, element("span", {}, part.name));
      const mute = button("Mute", () => onMute(at), { className: "mute", ariaLabel: `Mute ${part.name}` });
      const picture = drawNotes(notesOf.get(at) ?? [], this.edges);
      const lane = element("div", { className: "lane" }, picture, element("div", { className: "chosen" }));
      const row = element("div", { className: "part" }, element("div", { className: "head" }, name, mute), lane);
      row.style.setProperty("--colour", part.drums ? DRUM_COLOUR : COLOURS[at % COLOURS.length]);
      return row;
    });
    this.playhead = element("div", { className: "playhead" });
    const top = element("div", { className: "top" }, element("div", { className: "head" }), this.ruler);
    chords.fields.forEach((field, at) => {
      const [left, right] = [this.share(edges[at]), this.share(edges[at + 1])];
      Object.assign(field.style, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
    });
    const above = element("div", { className: "above" }, chords.node, top);
    this.node = element("div", { className: "parts" }, above, ...this.rows, this.playhead);
    this.node.style.setProperty("--bars", last - first + 1);
    this.node.style.setProperty("--parts", piece.parts.length);
    this.selectOnDrag(onSelect);
  }

  share(seconds) {
    return (seconds - this.edges[0]) / (this.edges.at(-1) - this.edges[0]);
  }

  placeOf({ clientX, clientY }) {
    const { x, width } = this.ruler.getBoundingClientRect();
    const bar = this.edges.slice(0, -1).findLastIndex((edge) => this.share(edge) <= (clientX - x) / width);
    const part = this.rows.findLastIndex((row) => row.getBoundingClientRect().y <= clientY);
    return { bar: this.first + Math.max(bar, 0), part: Math.max(part, 0) };
  }

  /** A drag over lanes takes their bars and parts, and one along the ruler every part. Shift extends. */
  selectOnDrag(onSelect) {
    let anchor;
    const select = (event) => {
      if (!this.node.hasPointerCapture(event.pointerId)) return;
      const place = this.placeOf(event);
      const range = (key) => [Math.min(anchor[key], place[key]), Math.max(anchor[key], place[key])];
      const [top, bottom] = range("part");
      onSelect(range("bar"), anchor.isOnRuler ? [] : [...this.rows.keys()].slice(top, bottom + 1));
    };
    this.node.onpointerdown = (event) => {
      const lane = event.target.closest(".lane");
      if (!lane || event.button) return;
      if (!(event.shiftKey && anchor)) anchor = { ...this.placeOf(event), isOnRuler: lane === this.ruler };
      this.node.setPointerCapture(event.pointerId);
    };
    // A finger that moves is scrolling.
    this.node.onpointermove = (event) => event.pointerType !== "touch" && select(event);
    this.node.onpointerup = select;
  }

  show(chosen) {
    const { bars, parts, muted } = chosen;
    this.chords.show(chosen);
    this.node.style.setProperty("--bar-width", `${this.chords.barPixels}px`);
    const [first, last] = bars ?? [this.first, this.last];
    const edge = (bar) => this.share(this.edges[Math.max(0, Math.min(bar - this.first, this.edges.length - 1))]);
    this.node.style.setProperty("--from", edge(first));
    this.node.style.setProperty("--to", edge(last + 1));
    this.ruler.classList.toggle("selected", Boolean(bars));
    this.rows.forEach((row, at) => {
      row.querySelector("input").checked = parts.includes(at);
      row.querySelector(".mute").ariaPressed = muted.includes(at);
      row.querySelector(".lane").classList.toggle("selected", parts.length ? parts.includes(at) : Boolean(bars));
      row.classList.toggle("muted", muted.includes(at));
    });
  }

  showPlayhead(seconds) {
    const share = this.share(seconds);
    this.playhead.hidden = share < 0 || share > 1;
    this.playhead.style.setProperty("--at", share);
    const [view, x] = [this.node.parentNode, this.playhead.offsetLeft];
    const left = view.scrollLeft;
    const isOutOfView = x < left + this.rows[0].firstChild.offsetWidth || x > left + view.clientWidth;
    if (isOutOfView && !this.chords.node.contains(document.activeElement)) this.scrollToPlayhead();
  }

  scrollToPlayhead() {
    const x = this.playhead.offsetLeft - this.rows[0].firstChild.offsetWidth;
    this.node.parentNode.scrollLeft = x - PIXELS_BEFORE_PLAYHEAD;
  }
}
