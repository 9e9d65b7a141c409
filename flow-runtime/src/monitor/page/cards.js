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

function incident(kind, { at, place, key, row, cause }, identity) {
  const where = [kind, instant(at), place, key && `key ${key}`, row && `row ${row}`].filter(Boolean).join(" · ");
  return make("li", { "data-key": `${kind}/${identity}` }, make("div", { class: "muted" }, where), cause);
}

function incidents({ set_aside, failed_batches, last_retry }) {
  const lastOf = (kind, { count, last }) => last.map((own, age) => incident(kind, own, count - age));
  return make("ul", { class: "errors scroll" },
    ...lastOf("dead letter", set_aside.dead_letters),
    ...lastOf("failed batch", failed_batches),
    ...lastOf("late row", set_aside.kept_late),
    last_retry && incident("last retry", last_retry, 0));
}

function card(id, own, { metrics }) {
  const handled = rates(({ computations }) => (computations[id]?.messages_in ?? 0) + (computations[id]?.timers_fired ?? 0));
  const span = hasRestarted() ? "last minute, with a restart" : "last minute";
  return make("article", { class: `panel ${toneOf(ofNode(metrics, id))}`, "data-id": id },
    make("div", { class: "heading" }, make("h2", {}, id), make("b", {}, perSecond(handled.at(-1)))),
    plot(handled),
    make("div", { class: "axis muted" }, make("span", {}, span), make("span", {}, `peak ${perSecond(Math.max(0, ...handled))}`)),
    facts([
      ["messages in", own.messages_in],
      ["messages out", own.messages_out],
      ["watermark lag", lag(own.watermark_lag_seconds, metrics)],
      ...Object.entries(own.states).map(([name, keys]) => [keysTitle(name), keys]),
      ["pending timers", own.pending_timers],
      ["next window ends", own.next_window_at && instant(own.next_window_at), "wide"],
      ["in its inbox", own.inbox_messages, own.is_inbox_full ? "bad" : ""],
      ["inbox lag", own.inbox_lag_seconds ? duration(own.inbox_lag_seconds) : null],
      ["late", own.set_aside.late || null],
      ["kept as late", own.set_aside.kept_late.count || null, "bad"],
      ["dropped as late", own.set_aside.dropped || null, "bad"],
      ["retries", own.retries || null],
      ["dead letters", own.set_aside.dead_letters.count || null, "bad"],
      ["failed batches", own.failed_batches.count || null, "bad"],
      ...Object.entries(own.counters),
    ]),
    incidents(own));
}

export function cards(reply) {
  const { graph, metrics } = reply;
  const shown = graph.nodes.map(({ id }) => id).filter((id) => Object.hasOwn(metrics.computations, id));
  return shown.map((id) => card(id, metrics.computations[id], reply));
}
