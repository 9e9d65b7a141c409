// A card for each source and each sink.

import { facts } from "./cards.js";
import { make } from "./dom.js";
import { ofSink, ofSource, toneOf } from "./holdups.js";
import { bytes, duration, lag, whole } from "./wording.js";

function heading(role, name, state) {
  return make("div", { class: "heading" }, make("h2", {}, make("span", { class: "muted" }, `${role} `), name), make("b", {}, state));
}

const outage = (connector) => (connector?.outage ? make("ul", { class: "errors" }, make("li", {}, connector.outage)) : null);

function partitions({ partitions, live_partitions }, figures) {
  if (!partitions.length) return null;
  const row = ({ name, position, backlog_bytes, lag_seconds, holds_time }) =>
    make("tr", { class: holds_time ? "holder" : "" },
      make("td", {}, name, make("div", { class: "muted" }, holds_time ? `${position}; event time waits for it` : position)),
      make("td", {}, backlog_bytes === null ? "–" : bytes(backlog_bytes)),
      make("td", {}, lag(lag_seconds, figures)));
  const title = live_partitions > partitions.length ? `${partitions.length} of ${whole(live_partitions)} partitions` : "partition";
  return make("div", { class: "scroll" }, make("table", {},
    make("tr", {}, ...[title, "unread", "lag"].map((text) => make("th", {}, text))),
    ...partitions.map(row)));
}

function source(name, own, figures) {
  const connector = figures.connectors.source?.[name];
  const holdups = ofSource(figures, name);
  const state = connector?.outage ? "failing" : { stuck: "blocked", held: "silent", "": "reading" }[toneOf(holdups)];
  return make("article", { class: `panel ${toneOf(holdups)}`, "data-source": name },
    heading("input", name, state),
    facts([["rows", own.rows], ["unread", own.backlog_bytes === null ? null : bytes(own.backlog_bytes)]]),
    partitions(own, figures),
    outage(connector));
}

// Tables that share a sink are named together, with `+` between them.
const placeOf = (streams, own, places) => streams.split("+").map((stream) => places[stream] ?? own.description).join(", ");

function sink(stream, own, { figures, graph }) {
  const connector = figures.connectors.sink?.[stream];
  const holdups = ofSink(figures, stream);
  const usual = own.lag_seconds ? "publishing" : "up to date";
  const state = connector?.outage ? "retrying" : { stuck: "blocked", held: "behind", "": usual }[toneOf(holdups)];
  return make("article", { class: `panel ${toneOf(holdups)}`, "data-sink": stream },
    heading("output", stream, state),
    make("div", { class: "muted wrap" }, placeOf(stream, own, graph.places)),
    facts([["rows waiting", own.unpublished_rows], ["lag", duration(own.lag_seconds ?? 0)], ["failures", connector?.failures || null, "bad"]]),
    outage(connector));
}

export function connectors(reply) {
  const { figures } = reply;
  return [
    ...Object.entries(figures.sources).map(([name, own]) => source(name, own, figures)),
    ...Object.entries(figures.sinks).map(([stream, own]) => sink(stream, own, reply)),
  ];
}
