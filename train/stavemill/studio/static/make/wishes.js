// The fields in which a part's density and range are asked for.

import { element } from "../page.js";

const DENSITIES = { low: "Few notes", medium: "A usual number", high: "Many notes" };

/**
 * A line of fields for each part. `wishes` has `density` and `ranges` by the parts' keys, and is changed in place.
 * A part is { key, label, drums }, and `open` is what an empty density means.
 */
export function partFields(parts, wishes, open) {
  return parts.map(({ key, label, drums }) => {
    const whose = label || "the new part";
    const options = Object.entries({ "": open, ...DENSITIES }).map(([value, words]) => new Option(words, value));
    const density = element("select", { className: "density", ariaLabel: `Density of ${whose}` }, ...options);
    const range = element("input", { type: "text", className: "range", ariaLabel: `Range of ${whose}` });
    Object.assign(range, { placeholder: "Range: C3-G4", title: "C4 is middle C.", hidden: drums, spellcheck: false });
    for (const [field, values] of [[density, wishes.density], [range, wishes.ranges]]) {
      field.value = Object.hasOwn(values, key) ? values[key] : "";
      field.oninput = field.onchange = () => (values[key] = field.value.trim());
    }
    return element("span", { className: "wish" }, ...(label ? [element("span", {}, label)] : []), density, range);
  });
}

/** What an order takes of the wishes: those for the parts that it has. */
export function wishesFor(keys, { density, ranges }) {
  const chosen = (values) => Object.fromEntries(Object.entries(values).filter(([key, is]) => is && keys.includes(key)));
  return { density: chosen(density), ranges: chosen(ranges) };
}
