// The form that shows one key's state.

import { byId, make } from "./dom.js";
import { stateTitle } from "./wording.js";

// Counts lookups, so that a slow answer is not shown for a later question.
let asked = 0;

export function clearLookup() {
  asked += 1;
  byId("value").hidden = true;
  byId("value").textContent = "";
}

async function lookUp({ computation, name, key: columns }) {
  clearLookup();
  const question = asked;
  const inputs = [...byId("key").querySelectorAll("input")];
  const key = JSON.stringify(Object.fromEntries(inputs.map((input, index) => [columns[index], input.value])));
  const query = new URLSearchParams({ computation, state: name, key });
  // The reply is shown as it came: parsing it would round 64-bit integers.
  const text = await fetch(`page/state?${query}`, { signal: AbortSignal.timeout(5000) })
    .then((reply) => reply.text())
    .catch(() => "The pipeline does not answer.");
  if (question !== asked) return;
  byId("value").textContent = text;
  byId("value").hidden = false;
}

export function setUpLookup({ states }) {
  byId("lookup").hidden = !states.length;
  byId("state").replaceChildren(...states.map(({ computation, name }) => make("option", {}, `${computation}: ${stateTitle(name)}`)));
  if (!states.length) return;

  const chosen = () => states[byId("state").selectedIndex];
  byId("state").onchange = () => {
    clearLookup();
    byId("key").replaceChildren(...chosen().key.map((column) => make("label", {}, column, make("input"))));
  };
  byId("state").onchange();
  byId("key").oninput = clearLookup;
  byId("lookup").onsubmit = (event) => {
    event.preventDefault();
    lookUp(chosen());
  };
}
