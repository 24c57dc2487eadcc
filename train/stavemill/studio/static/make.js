// The "Make music" view.

import { api, byId, chip, element, inWords, plainName, withStatus } from "./page.js";
import { Player } from "./player.js";
import { legend, pianoRoll } from "./roll.js";

const MAX_SHOWN_PIECES = 20;
const ROLL_HINT = "Each stripe is a note: the higher up, the higher it sounds.";
const DOWNLOADS = {
  wav: "Audio (WAV)",
  midi: "MIDI",
  musicxml: "Sheet music (MusicXML)",
  png: "Picture",
  muspy: "MusPy JSON",
  record: "How it was made",
};

const form = byId("order");
const chosen = (name) => new FormData(form).getAll(name).filter(Boolean);

function showInstruments(model) {
  const names = chosen("instrument");
  byId("chosen").textContent = names.length ? `Playing: ${inWords(names)}.` : "";
  for (const option of byId("bands").querySelectorAll("input")) {
    const band = model.bands[option.value] ?? [];
    option.checked = band.length === names.length && band.every((name) => names.includes(name));
  }
}

function showModel(model) {
  const { genre = [], instrument = [], ...others } = model.choices;
  byId("genre-field").hidden = !genre.length;
  byId("instrument-field").hidden = !instrument.length;
  byId("no-controls").hidden = genre.length + instrument.length > 0;
  const radios = (name, values) => ["", ...values].map((value) => chip("radio", name, value, plainName(value || "any")));
  byId("genres").replaceChildren(...radios("genre", genre));
  byId("genres").querySelector("input").checked = true;
  byId("bands").replaceChildren(...radios("band", Object.keys(model.bands)));
  const boxes = instrument.toSorted().map((name) => chip("checkbox", "instrument", name, plainName(name)));
  byId("instruments").replaceChildren(...boxes);
  byId("instruments").onchange = () => showInstruments(model);
  byId("bands").onchange = ({ target }) => {
    const band = model.bands[target.value] ?? [];
    for (const box of byId("instruments").querySelectorAll("input")) box.checked = band.includes(box.value);
    showInstruments(model);
  };
  showInstruments(model);
  const menus = Object.entries(others).filter(([, values]) => values.length).map(([name, values]) => {
    const menu = element("select", { name }, new Option("Any", ""), ...values.map((value) => new Option(value, value)));
    return element("label", { className: "field" }, plainName(name.replaceAll("_", " ")), menu);
  });
  byId("other-controls").replaceChildren(...menus);
}

function title(piece, controls) {
  const names = [...new Set(piece.parts.map((part) => part.name))];
  const players = names.length > 4 ? `${names.length} instruments` : inWords(names);
  return `${plainName(controls.genre?.[0] ?? "music")} for ${players}`;
}

function showPiece(piece, controls, model, formats) {
  const links = Object.entries(DOWNLOADS)
    .filter(([kind]) => kind === "record" || formats.includes(kind))
    .map(([kind, label]) => element("a", { href: `/api/pieces/${piece.id}/${kind}`, download: "" }, label));
  const card = element(
    "article",
    { className: "card piece" },
    element("h2", {}, title(piece, controls)),
    element("p", { className: "hint" }, `Model “${model.name}”, seed ${piece.seed}. ${ROLL_HINT}`),
    legend(piece),
    new Player(piece, { picture: pianoRoll(piece) }).node,
    element("p", { className: "downloads" }, element("b", {}, "Download"), ...links),
  );
  byId("empty").hidden = true;
  byId("pieces").prepend(card);
  byId("pieces").children[MAX_SHOWN_PIECES]?.remove();
}

export function setUpMaking({ models, formats }) {
  const menu = byId("model");
  menu.append(...models.map((model) => new Option(model.name)));
  byId("model-field").hidden = models.length < 2;
  // The model with the most controls has the most to offer.
  const counts = models.map((model) => Object.keys(model.choices).length);
  menu.selectedIndex = counts.indexOf(Math.max(...counts));
  menu.onchange = () => showModel(models[menu.selectedIndex]);
  menu.onchange();

  form.onsubmit = async (event) => {
    event.preventDefault();
    const model = models[menu.selectedIndex];
    const controls = Object.fromEntries(Object.keys(model.choices).map((name) => [name, chosen(name)]));
    const order = {
      model: model.id,
      controls,
      beats: Number(chosen("beats")[0]),
      temperature: byId("temperature").valueAsNumber,
      seed: byId("seed").value ? byId("seed").valueAsNumber : null,
    };
    byId("compose").disabled = true;
    const done = withStatus(byId("make-status"), "Composing…", async () =>
      showPiece(await api("pieces", order), controls, model, formats),
    );
    byId("make-status").scrollIntoView({ block: "nearest" });
    await done;
    byId("compose").disabled = false;
    byId("stage").scrollIntoView();
  };
}
