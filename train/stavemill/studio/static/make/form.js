// The form. It is drawn from `wishes`, which outlive a reload and a change of model.

import { button, byId, chip, element, plainName, showError } from "../page.js";
import { partFields, wishesFor } from "./wishes.js";

const MAX_CHIPS = 24;
const fresh = () => ({
  ...{ controls: {}, beats: 64, ending: null, temperature: 1, seed: null },
  ...{ chords: null, form: null, pickup: false, density: {}, ranges: {} },
});

const wishes = { ...fresh(), ...JSON.parse(localStorage.stavemillWishes ?? "{}") };
let models;

export const chosenModel = () => models.find((model) => model.id === wishes.model) ?? models[0];

/** What is wished of a control, as far as the chosen model knows it. */
function wished(name) {
  const known = chosenModel().controls[name]?.values ?? [];
  return (wishes.controls[name] ?? []).filter((value) => known.includes(value));
}

function wish(changes) {
  localStorage.stavemillWishes = JSON.stringify(Object.assign(wishes, changes));
  showWhatIsFolded();
}

/** Options under the closed "More options" still count, so its title names those that are set. */
function showWhatIsFolded() {
  const { controls, has_lanes } = chosenModel();
  const folded = Object.keys(controls).filter((name) => !controls[name].is_headline);
  const { density, ranges } = wishesFor(wished("instrument"), wishes);
  const set = {
    ...Object.fromEntries(folded.map((name) => [controls[name].title.toLowerCase(), wished(name).length])),
    ...(has_lanes && { chords: wishes.chords, form: wishes.form, pickup: wishes.pickup }),
    ...(has_lanes && { density: Object.keys(density).length, range: Object.keys(ranges).length }),
    [wishes.temperature < 1 ? "careful" : "adventurous"]: wishes.temperature !== 1,
    [`seed ${wishes.seed}`]: wishes.seed !== null,
  };
  const names = Object.keys(set).filter((name) => set[name]);
  byId("folded").textContent = names.length ? `(${names.join(", ")})` : "";
}

function wishControl(name, values) {
  wish({ controls: { ...wishes.controls, [name]: values.filter(Boolean) } });
}

function chipsFor(name, { title, values }) {
  const chosen = wished(name)[0] ?? "";
  const chipFor = (value) => chip("radio", `control-${name}`, value, plainName(value || "any"), value === chosen);
  const chips = element("div", { className: "chips" }, ...["", ...values].map(chipFor));
  const onchange = ({ target }) => wishControl(name, [target.value]);
  return element("fieldset", { onchange }, element("legend", {}, title), chips);
}

function menuFor(name, { title, values }) {
  const options = ["", ...values].map((value) => new Option(plainName(value || "any"), value));
  const menu = element("select", { name: `control-${name}` }, ...options);
  Object.assign(menu, { value: wished(name)[0] ?? "", onchange: () => wishControl(name, [menu.value]) });
  return element("label", { className: "field" }, title, menu);
}

function setPlayers(names) {
  wishControl("instrument", names);
  showPlayers();
}

function showPlayers() {
  const names = wished("instrument");
  const remove = (at) => {
    setPlayers(names.toSpliced(at, 1));
    byId("player-to-add").focus();
  };
  const buttons = names.map((name, at) =>
    button(`${plainName(name)} ×`, () => remove(at), { ariaLabel: `Remove ${name}` }),
  );
  byId("players").replaceChildren(...buttons);
  const parts = [...new Set(names)].map((key) => ({ key, label: plainName(key), drums: key === "drums" }));
  byId("player-wishes").replaceChildren(...partFields(parts, wishes, "Any density"));
  for (const option of byId("bands").querySelectorAll("input")) {
    option.checked = String((chosenModel().bands[option.value] ?? []).toSorted()) === String(names.toSorted());
  }
}

function showForm() {
  const model = chosenModel();
  const { instrument, ...others } = model.controls;
  byId("model").value = model.id;
  byId("no-controls").hidden = Object.keys(model.controls).length > 0;
  byId("style-controls").replaceChildren();
  byId("other-controls").replaceChildren();
  for (const [name, control] of Object.entries(others)) {
    const fieldFor = control.is_headline && control.values.length <= MAX_CHIPS ? chipsFor : menuFor;
    byId(control.is_headline ? "style-controls" : "other-controls").append(fieldFor(name, control));
  }

  byId("players-field").hidden = !instrument;
  const bands = ["", ...Object.keys(model.bands)].map((name) => chip("radio", "band", name, name || "Any", false));
  byId("bands").replaceChildren(...bands);
  const options = (names) => names.toSorted().map((name) => new Option(plainName(name), name));
  byId("player-to-add").replaceChildren(new Option("Another instrument…", ""), ...options(instrument?.values ?? []));
  showPlayers();

  byId("order").elements.beats.value = wishes.beats;
  byId("ending").checked = wishes.ending ?? model.has_lanes;
  byId("ending-field").hidden = !(model.can_fill || model.has_lanes);
  document.body.classList.toggle("has-lanes", model.has_lanes);
  for (const name of ["chords", "form"]) byId(name).value = wishes[name] ?? "";
  byId("pickup").checked = wishes.pickup;
  showWhatIsFolded();
  byId("temperature").value = wishes.temperature;
  byId("seed").value = wishes.seed ?? "";
  // The bench offers what this model can do.
  dispatchEvent(new Event("modelchange"));
}

export function fillForm(order) {
  const kept = Object.entries(fresh()).map(([name, value]) => [name, structuredClone(order[name]) ?? value]);
  wish({ ...Object.fromEntries(kept), model: order.model });
  showForm();
}

/** The form as an order for a new piece, or null after showing what is wrong with it. */
function readForm() {
  if (!byId("seed").validity.valid) {
    byId("more").open = true;
    byId("seed").focus();
    showError(`The seed must be a whole number from 0 to ${byId("seed").max}, or empty.`);
    return null;
  }
  const model = chosenModel();
  const controls = Object.fromEntries(Object.keys(model.controls).map((name) => [name, wished(name)]));
  const { beats, temperature, seed, chords, form, pickup } = wishes;
  const order = { task: "new", model: model.id, controls, beats, temperature, seed };
  const ends = byId("ending").checked;
  if (!model.has_lanes) return { ...order, ending: ends && model.can_fill };
  // Such a model ends a piece anyway, and only an ending that is asked for would change the last typed chord.
  return { ...order, ending: ends ? null : false, chords, form, pickup, ...wishesFor(wished("instrument"), wishes) };
}

export function setUpForm(studio, compose) {
  // The model with the most controls has the most to offer.
  models = studio.models.toSorted((a, b) => Object.keys(b.controls).length - Object.keys(a.controls).length);
  byId("model").append(...studio.models.map((model) => new Option(model.name, model.id)));
  byId("model-field").hidden = models.length < 2;
  byId("model").onchange = ({ target }) => {
    wish({ model: target.value });
    showForm();
  };
  byId("bands").onchange = ({ target }) => setPlayers(chosenModel().bands[target.value] ?? []);
  // With a button, since each arrow key changes a closed menu.
  byId("add-player").onclick = () => {
    if (byId("player-to-add").value) setPlayers([...wished("instrument"), byId("player-to-add").value]);
    else byId("player-to-add").focus();
  };
  byId("ending").onchange = ({ target }) => wish({ ending: target.checked });
  byId("order").oninput = byId("order").onchange = () =>
    wish({
      beats: Number(byId("order").elements.beats.value) || wishes.beats,
      chords: byId("chords").value.trim() || null,
      form: byId("form").value.trim() || null,
      pickup: byId("pickup").checked,
      temperature: byId("temperature").valueAsNumber,
      seed: byId("seed").value ? byId("seed").valueAsNumber : null,
    });
  byId("order").onsubmit = (event) => {
    event.preventDefault();
    const order = readForm();
    if (order) compose(order);
  };
  showForm();
}
