// The edits' buttons, each with its own options beside it.

import { byId, element, plainName, showError } from "../page.js";
import { chosenModel } from "./form.js";
import { partFields, wishesFor } from "./wishes.js";

const rewriting = { density: {}, ranges: {} };
const adding = { density: {}, ranges: {} };
let piece, chosen, partsShown;

const rewrittenParts = () =>
  chosen.parts.length
    ? chosen.parts.map((at) => ({ ...piece.parts[at], key: piece.parts[at].name, label: piece.parts[at].name }))
    : [{ key: "", label: "Every part", drums: false }];

/** A piece's own style is the one that its edits start from. */
function showStyles() {
  const styles = Object.entries(chosenModel().controls).filter(([, control]) => control.is_style);
  const fields = styles.map(([name, { title, values }]) => {
    const before = byId("edit-styles").querySelector(`[name="${CSS.escape(name)}"]`)?.value;
    const options = ["", ...values].map((value) => new Option(plainName(value || "any"), value));
    const menu = element("select", { name }, ...options);
    menu.value = [piece?.controls[name]?.[0], before].find((value) => values.includes(value)) ?? "";
    return element("label", {}, `${title} `, menu);
  });
  byId("edit-styles").replaceChildren(...fields);
}

function showNewPart() {
  const name = byId("new-part").value;
  const part = { key: name, drums: name === "drums" };
  byId("new-part-wishes").replaceChildren(...partFields([part], adding, "Any density"));
}

function showModel() {
  const { can_fill, has_lanes, controls } = chosenModel();
  const instruments = controls.instrument?.values ?? [];
  const before = byId("new-part").value;
  const options = instruments.toSorted().map((name) => new Option(plainName(name), name));
  byId("new-part").replaceChildren(...(options.length ? options : [new Option("Any instrument", "")]));
  const likely = [before, "bass", "cello", "piano"].find((name) => instruments.includes(name));
  if (likely) byId("new-part").value = likely;
  for (const id of ["rewrite", "accompany", "new-part"]) byId(id).disabled = !can_fill;
  byId("cannot-fill").hidden = can_fill;
  byId("continue-ending").parentNode.hidden = !(can_fill || has_lanes);
  showNewPart();
  showStyles();
}

/** `selection` has the `bars` and `parts` that are chosen, any `problem` with them, and the `typed` chords. */
export function showEdits(opened, selection) {
  const isOther = opened !== piece;
  [piece, chosen] = [opened, selection];
  if (isOther) showStyles();
  const { bars } = chosen;
  byId("continue").textContent = bars && bars[1] < piece.last_bar ? `Continue after bar ${bars[1]}` : "Continue";
  byId("accompany").textContent = bars ? "Add a part here" : "Add a part";
  byId("like").textContent = bars ? "Like these bars" : "Like this piece";
  const parts = rewrittenParts();
  if (JSON.stringify(parts) === partsShown) return;
  partsShown = JSON.stringify(parts);
  byId("rewrite-wishes").replaceChildren(...partFields(parts, rewriting, "Density as it is"));
}

export function setUpEdits(compose) {
  /** `planned` is what only a model with lanes can follow. */
  const edit = (task, { instrument = [], ...details }, planned) => {
    if (chosen.problem) return showError(chosen.problem);
    const model = chosenModel();
    const styles = [...byId("edit-styles").querySelectorAll("select")].filter(({ value }) => value);
    compose({
      task,
      model: model.id,
      piece: piece.number,
      bars: chosen.bars,
      controls: { ...Object.fromEntries(styles.map(({ name, value }) => [name, [value]])), instrument },
      temperature: byId("edit-temperature").valueAsNumber,
      takes: Number(byId("n-takes").value),
      ...details,
      ...(model.has_lanes && { typed_chords: chosen.typed, ...planned }),
    });
  };
  byId("rewrite").onclick = () => {
    if (!(chosen.bars || chosen.parts.length || chosen.problem)) {
      return showError("Select the bars or the parts to rewrite first.");
    }
    edit("rewrite", { parts: chosen.parts }, wishesFor(rewrittenParts().map(({ key }) => key), rewriting));
  };
  byId("accompany").onclick = () => {
    const name = byId("new-part").value;
    edit("accompany", { instrument: [name].filter(Boolean) }, wishesFor([name], adding));
  };
  byId("continue").onclick = () => {
    const { checked, parentNode } = byId("continue-ending");
    const details = {
      bars: chosen.bars && [piece.first_bar, chosen.bars[1]],
      beats: Number(byId("continue-beats").value),
      ending: checked && !parentNode.hidden,
    };
    edit("continue", details, { chords: byId("continue-chords").value.trim() || null });
  };
  byId("like").onclick = () => edit("like", {}, {});
  byId("new-part").onchange = showNewPart;
  addEventListener("modelchange", showModel);
}
