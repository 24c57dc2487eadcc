// The row of chords above the roll: a field for each bar.

import { button, element, get, showError } from "../page.js";

const LETTER_PIXELS = 7;
const MOST_LETTERS = 10;

export class ChordRow {
  /** `bars` has each one's `text` and `is_guess`, from the bar `first` on. `onType` gets texts by bar, or null. */
  constructor(bars, first, { onType, onHear }) {
    Object.assign(this, { bars, first });
    this.fields = bars.map((_, at) => {
      const field = element("input", { type: "text", ariaLabel: `Chords of bar ${first + at}`, spellcheck: false });
      Object.assign(field, { autocapitalize: "off", autocomplete: "off", tabIndex: at ? -1 : 0 });
      field.onfocus = () => field.select();
      field.onchange = () => this.type(at, onType);
      field.onkeydown = (event) => this.move(at, event);
      return field;
    });
    this.hear = button("Hear", onHear, { className: "hear", ariaLabel: "Hear the chords" });
    this.lane = element("div", { className: "chords" }, ...this.fields);
    const head = element("div", { className: "head" }, "Chords", this.hear);
    this.node = element("div", { className: "top" }, head, this.lane);
  }

  /** How wide a bar must be for most of them, and all that were typed, to show their chords whole. */
  get barPixels() {
    const lengths = this.bars.map(({ text }) => text.length).toSorted((a, b) => a - b);
    const typed = this.bars.map((_, at) => 1 + (this.typed[this.first + at]?.length ?? 0));
    const letters = Math.max(lengths[Math.floor(0.8 * lengths.length)], ...typed, 3);
    return LETTER_PIXELS * (1 + Math.min(letters, MOST_LETTERS));
  }

  /** The whole row is one stop for Tab. Enter goes on to the next bar, and with Shift goes back. */
  move(at, event) {
    if (event.key === "Escape") {
      this.fields[at].value = this.typed[this.first + at] ?? this.bars[at].text;
      this.fields[at].blur();
    } else if (event.key === "Enter") {
      this.fields[at].blur();
      this.fields[at + (event.shiftKey ? -1 : 1)]?.focus();
    } else return;
    event.preventDefault();
  }

  /** Bar lines in the text carry it on into the bars that follow. An empty bar gets its old chords back. */
  async type(at, onType) {
    const field = this.fields[at];
    const texts = field.value.replace(/^\s*\||\|\s*$/g, "").split("|").map((text) => text.trim());
    const isOld = (text, more) => !text || text === this.bars[at + more]?.text;
    try {
      await Promise.all(texts.filter(Boolean).map((text) => get(`chords?text=${encodeURIComponent(text)}`)));
      field.ariaInvalid = null;
      field.value = texts[0] || this.bars[at].text;
      onType(texts.map((text, more) => [this.first + at + more, isOld(text, more) ? null : text]));
    } catch (error) {
      field.ariaInvalid = true;
      showError(`Bar ${this.first + at}: ${error.message}`);
    }
  }

  show({ typed, hearsChords }) {
    this.typed = typed;
    this.hear.ariaPressed = hearsChords;
    this.fields.forEach((field, at) => {
      const [own, { text, is_guess }] = [typed[this.first + at], this.bars[at]];
      const shown = own ?? text;
      // What is being typed, or was mistyped, stays until the bar's chords change.
      if (shown !== field.defaultValue) {
        const hadFocus = field === document.activeElement;
        Object.assign(field, { defaultValue: shown, value: shown, ariaInvalid: null });
        if (hadFocus) field.select();
      }
      field.className = own ? "typed" : is_guess ? "guess" : "";
      field.title = `${shown}${!own && is_guess && shown ? " (worked out from the notes)" : ""}`;
    });
  }
}
