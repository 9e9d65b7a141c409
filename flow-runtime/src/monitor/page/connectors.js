// A card for each source and each sink.

import { facts } from "./cards.js";
import { make } from "./dom.js";
import { isEngineBlocked, ofSink, ofSource, toneOf } from "./holdups.js";
import { bytes, counted, duration, lag, whole } from "./wording.js";

const ACTIVITIES = { reading: "reading", caught_up: "waiting for rows", held_back: "held back", finished: "read to its end" };

function heading(role, name, state) {
  return make("div", { class: "heading" }, make("h2", {}, make("span", { class: "muted" }, `${role} `), name), make("b", {}, state));
}

const outage = (connector) => (connector?.outage ? make("ul", { class: "errors" }, make("li", {}, connector.outage)) : null);

const known = (value, wording) => (value === null ? null : wording(value));

// A broker's bytes are only a guess, so its records are shown instead.
const unread = ({ backlog_records, backlog_bytes }) =>
  known(backlog_records, (count) => counted(count, "record")) ?? known(backlog_bytes, bytes);

function partitions({ partitions, live_partitions }, { metrics, ended }) {
  if (!partitions.length) return null;
  const columns = [
    ["unread", unread],
    ["oldest unread", (own) => known(own.backlog_seconds, duration)],
    ["event-time lag", (own) => known(own.lag_seconds, (seconds) => lag(seconds, metrics))],
  ].filter(([, text]) => partitions.some((own) => text(own) !== null));
  const holds = (own) => own.holds_time && !ended;
  const row = (own) =>
    make("tr", { class: holds(own) ? "holder" : "" },
      make("td", {}, own.name, make("div", { class: "muted" }, holds(own) ? `${own.position}; event time waits for it` : own.position)),
      ...columns.map(([, text]) => make("td", {}, text(own) ?? "–")));
  const title = live_partitions > partitions.length ? `${partitions.length} of ${whole(live_partitions)} partitions` : "partition";
  return make("div", { class: "scroll" }, make("table", {},
    make("tr", {}, make("th", {}, title), ...columns.map(([name]) => make("th", {}, name))),
    ...partitions.map(row)));
}

function sourceState(own, connector, holdups, metrics) {
  if (connector?.outage) return "failing";
  if (toneOf(holdups) === "stuck") return "blocked";
  if (isEngineBlocked(metrics)) return "held back";
  // Rows may have come since the engine, which is busy with them, last said how the source stands.
  const hasNewRows = own.backlog_records > 0 || (own.backlog_bytes > 0 && metrics.age_seconds > 0);
  return ACTIVITIES[own.activity === "caught_up" && hasNewRows ? "reading" : own.activity];
}

function source(name, own, reply) {
  const { metrics, ended } = reply;
  const connector = metrics.connectors.source?.[name];
  const holdups = ofSource(metrics, name);
  const state = ended ?? sourceState(own, connector, holdups, metrics);
  return make("article", { class: `panel ${toneOf(holdups)}`, "data-source": name },
    heading("input", name, state),
    facts([
      ["rows", own.rows],
      ["unread", unread(own), own.backlog_records === null ? "" : "wide"],
      ["oldest unread", known(own.backlog_seconds, duration)],
      ["slot lag", known(own.slot_lag_bytes, bytes)],
      ["log that the slot holds", known(own.retained_log_bytes, bytes)],
    ]),
    partitions(own, reply),
    outage(connector));
}

// Tables that share a sink are named together, with `+` between them.
const placeOf = (streams, own, places) => streams.split("+").map((stream) => places[stream]?.at ?? own.description).join(", ");

function sink(stream, own, { metrics, graph, ended }) {
  const connector = metrics.connectors.sink?.[stream];
  const holdups = ofSink(metrics, stream);
  const usual = own.unpublished_rows ? "publishing" : "up to date";
  const state = ended ?? (connector?.outage ? "retrying" : { stuck: "blocked", held: "behind", "": usual }[toneOf(holdups)]);
  return make("article", { class: `panel ${toneOf(holdups)}`, "data-sink": stream },
    heading("output", stream, state),
    make("div", { class: "muted wrap" }, placeOf(stream, own, graph.places)),
    facts([["rows waiting", own.unpublished_rows], ["lag", duration(own.lag_seconds ?? 0)], ["failures", connector?.failures || null, "bad"]]),
    outage(connector));
}

export function connectors(reply) {
  const { metrics } = reply;
  return [
    ...Object.entries(metrics.sources).map(([name, own]) => source(name, own, reply)),
    ...Object.entries(metrics.sinks).map(([stream, own]) => sink(stream, own, reply)),
  ];
}
