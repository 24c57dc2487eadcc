// The form. It is drawn from `wishes`, which outlive a reload and a change of model.

import { button, byId, chip, element, plainName, showError } from "../page.js";

const MAX_CHIPS = 24;
const FRESH = { controls: {}, beats: 64, ending: false, temperature: 1, seed: null };

const wishes = { ...FRESH, ...JSON.parse(localStorage.stavemillWishes ?? "{}") };
let models;

export const chosenModel = () => models.find((model) => model.id === wishes.model) ?? models[0];

/** What is wished of a control, as far as the chosen model knows it. */
function wished(name) {
  const known = chosenModel().controls[name]?.values ?? [];
  return (wishes.controls[name] ?? []).filter((value) => known.includes(value));
}

function wish(changes) {
  localStorage.stavemillWishes = JSON.stringify(Object.assign(wishes, changes));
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
    byId("add-player").focus();
  };
  const buttons = names.map((name, at) =>
    button(`${plainName(name)} ×`, () => remove(at), { ariaLabel: `Remove ${name}` }),
  );
  byId("players").replaceChildren(...buttons);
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
  byId("add-player").replaceChildren(new Option("Add an instrument…", ""), ...options(instrument?.values ?? []));
  showPlayers();

  byId("order").elements.beats.value = wishes.beats;
  byId("ending").checked = wishes.ending;
  byId("ending-field").hidden = !model.can_fill;
  byId("temperature").value = wishes.temperature;
  byId("seed").value = wishes.seed ?? "";
  // The bench offers what this model can do.
  dispatchEvent(new Event("modelchange"));
}

export function fillForm({ model, controls, beats, ending, temperature, seed }) {
  wish({ model, controls, beats: beats ?? FRESH.beats, ending, temperature, seed });
  showForm();
}

/** The form as an order for a new piece, or null after showing what is wrong with it. */
export function readForm() {
  if (!byId("seed").validity.valid) {
    byId("more").open = true;
    byId("seed").focus();
    showError(`The seed must be a whole number from 0 to ${byId("seed").max}, or empty.`);
    return null;
  }
  const model = chosenModel();
  const controls = Object.fromEntries(Object.keys(model.controls).map((name) => [name, wished(name)]));
  return { ...wishes, task: "new", model: model.id, controls, ending: wishes.ending && model.can_fill };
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
  byId("add-player").onchange = ({ target }) => {
    setPlayers([...wished("instrument"), target.value]);
    target.value = "";
  };
  byId("order").oninput = () =>
    wish({
      beats: Number(byId("order").elements.beats.value) || wishes.beats,
      ending: byId("ending").checked,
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
