// What both pages need. Text reaches a page only as text nodes, never as HTML.

export const byId = (id) => document.getElementById(id);
export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
export const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function button(label, onclick, properties = {}) {
  return element("button", { type: "button", onclick, ...properties }, label);
}

export function chip(type, name, value, label, checked) {
  return element("label", {}, element("input", { type, name, value, checked }), element("span", {}, label));
}

export function plainName(name) {
  return name.charAt(0).toUpperCase() + name.slice(1).replace(/(?<=\p{L})-(?=\p{Ll})/gu, " ").replace(/^&b\b/, "&B");
}

/** Paths are relative, since the page's own address holds its key. */
export async function fetchChecked(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("The studio is not answering. Check that it is still running, then try again.");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: `The studio failed (${response.status}).` }));
  throw Object.assign(new Error(error), { status: response.status });
}

export async function get(path, signal) {
  return (await fetchChecked(path, { signal })).json();
}

export async function post(path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  return (await fetchChecked(path, { method: "POST", headers, body: JSON.stringify(body), signal })).json();
}

function clearErrors() {
  for (const notice of document.querySelectorAll(".notice.error")) notice.remove();
}

export function showError(message) {
  clearErrors();
  const text = element("span", { role: "alert" }, message);
  byId("notices").append(element("div", { className: "notice error" }, text, button("Close", clearErrors)));
}

/**
 * Run `work(signal, say)` under a notice that has a Cancel button. An error stays on the screen.
 * `say` changes the notice's text. Resolves to whether the work was done.
 */
export async function withNotice(message, work, controller = new AbortController()) {
  clearErrors();
  const text = element("span", {}, message);
  const notice = element("div", { className: "notice busy" }, text, button("Cancel (Esc)", () => controller.abort()));
  byId("notices").append(notice);
  try {
    await work(controller.signal, (words) => (text.textContent = words));
    return true;
  } catch (error) {
    if (!controller.signal.aborted) showError(error.message);
    return false;
  } finally {
    notice.remove();
  }
}

// Escape presses the button of the latest notice, which may be many tabs away.
addEventListener("keydown", ({ key, defaultPrevented }) => {
  if (key === "Escape" && !defaultPrevented) byId("notices").lastChild?.querySelector("button").click();
});
