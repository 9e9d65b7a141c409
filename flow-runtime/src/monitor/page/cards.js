// A card for each computation.

import { make } from "./dom.js";
import { hasRestarted, plot, rates } from "./history.js";
import { ofNode, toneOf } from "./holdups.js";
import { duration, instant, keysTitle, lag, perSecond, whole } from "./wording.js";

// Each fact is a name, a value and maybe a class. One with no value is left out.
export function facts(all) {
  const fact = ([name, value, tone = ""]) =>
    make("div", {}, make("dt", {}, name), make("dd", { class: tone }, typeof value === "number" ? whole(value) : value));
  return make("dl", {}, ...all.filter(([, value]) => value !== null).map(fact));
}

function incident({ at, place, key, cause }, number) {
  const where = [instant(at), place, key && `key ${key}`].filter(Boolean).join(" · ");
  return make("li", { "data-key": number }, make("div", { class: "muted" }, where), cause);
}

function card(id, own, { figures, run }) {
  const handled = rates(({ computations }) => (computations[id]?.messages_in ?? 0) + (computations[id]?.timers_fired ?? 0));
  const span = hasRestarted() ? "last minute, with a restart" : "last minute";
  return make("article", { class: `panel ${toneOf(ofNode(figures, id))}`, "data-id": id },
    make("div", { class: "heading" }, make("h2", {}, id), make("b", {}, perSecond(handled.at(-1)))),
    plot(handled),
    make("div", { class: "axis muted" }, make("span", {}, span), make("span", {}, `peak ${perSecond(Math.max(0, ...handled))}`)),
    facts([
      ["messages in", own.messages_in],
      ["messages out", own.messages_out],
      ["watermark lag", lag(own.watermark_lag_seconds, figures)],
      ...Object.entries(own.states).map(([name, keys]) => [keysTitle(name), keys]),
      ["pending timers", own.pending_timers],
      ["next window ends", own.next_window_at && instant(own.next_window_at), "wide"],
      ["in its inbox", own.inbox_messages, own.is_inbox_full ? "bad" : ""],
      ["inbox lag", own.inbox_lag_seconds ? duration(own.inbox_lag_seconds) : null],
      ["late", own.late_messages || null],
      ["kept as late", own.kept_late_messages || null, "bad"],
      ["dropped as late", own.dropped_messages || null, "bad"],
      ["retries", own.retries || null],
      ["dead letters", own.dead_letters || null, "bad"],
      // An error that has become a dead letter is counted as that alone.
      ["errors", own.dead_letters >= own.errors ? null : own.errors, "bad"],
      ...Object.entries(own.counters),
    ]),
    make("ul", { class: "errors" }, ...own.recent_errors.map((error, age) => incident(error, `${run}/${own.incidents - age}`))));
}

export function cards(reply) {
  const { graph, figures } = reply;
  const shown = graph.nodes.map(({ id }) => id).filter((id) => Object.hasOwn(figures.computations, id));
  return shown.map((id) => card(id, figures.computations[id], reply));
}
