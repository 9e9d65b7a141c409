// Asks for the figures once a second, and says how the pipeline stands.

import { cards } from "./cards.js";
import { connectors } from "./connectors.js";
import { byId, make, update } from "./dom.js";
import { drawGraph } from "./graph.js";
import { forget, record } from "./history.js";
import { ofNode, toneOf } from "./holdups.js";
import { clearLookup, setUpLookup } from "./lookup.js";
import { bytes, counted, duration } from "./wording.js";

const PATIENCE_MS = 3000;
// Figures older than this say so.
const STALE_SECONDS = 3;

// The last reply, and when it came.
let last;
let lastAt;

// Gives a `reply`, or a `refusal` in the server's words, or neither.
async function ask() {
  try {
    const response = await fetch("page/figures", { signal: AbortSignal.timeout(PATIENCE_MS) });
    return response.ok ? { reply: await response.json() } : { refusal: (await response.text()) || response.statusText };
  } catch {
    return {};
  }
}

// A word for the pipeline, its class, and the sentences that go with it.
function standing({ reply, refusal }) {
  const phase = last?.figures.phase;
  if (refusal) return ["refused", "stuck", [[refusal, "stuck"]]];
  if (phase?.name === "failed") return ["failed", "stuck", [[phase.cause, "stuck"]]];
  if (phase?.name === "stopped") return [reply ? "stopping" : "stopped", "", []];
  if (!reply) {
    const age = last ? `These figures are ${duration((performance.now() - lastAt) / 1000)} old. ` : "";
    return ["no contact", "stuck", [[`${age}The process has ended or hangs, or the network is down.`, "stuck"]]];
  }
  const { holdups, replica } = reply.figures;
  const notices = holdups.map((holdup) => [holdup.message, toneOf([holdup])]);
  if (replica?.role === "standby") return ["standing by", "", notices];
  if (replica?.role === "restoring") return ["restoring", "held", notices];
  if (phase.name === "starting") return ["starting", "held", notices];
  return [{ stuck: "stuck", held: "held back", "": "live" }[toneOf(holdups)], toneOf(holdups) || "live", notices];
}

// Topics count in records, and all other inputs in bytes.
function unread(sources) {
  const total = (counts, wording) => counts.length > 0 && wording(counts.reduce((sum, count) => sum + count));
  const topics = sources.filter((own) => own.backlog_records !== null);
  const others = sources.filter((own) => own.backlog_records === null && own.backlog_bytes !== null);
  const amounts = [
    total(topics.map((own) => own.backlog_records), (count) => counted(count, "record")),
    total(others.map((own) => own.backlog_bytes), bytes),
  ].filter(Boolean);
  return amounts.length > 0 && `${amounts.join(" and ")} unread`;
}

function totals({ commits, sources, replica, age_seconds }) {
  const parts = [
    commits.count > 0 && `${counted(commits.count, "commit")}, ${Math.round((1000 * commits.seconds) / commits.count)} ms each`,
    unread(Object.values(sources)),
    replica?.role === "restoring" && `${bytes(replica.fetched_bytes)} restored`,
    replica && `commit ${replica.commit} of ${replica.place}`,
    age_seconds >= STALE_SECONDS && `the engine last reported ${duration(age_seconds)} ago`,
  ];
  return parts.filter(Boolean).join(" · ");
}

function take(reply) {
  if (JSON.stringify(reply.graph) !== JSON.stringify(last?.graph)) {
    forget();
    document.title = byId("name").textContent = reply.graph.name ?? "Flow";
    setUpLookup(reply.graph);
  }
  if (reply.run !== last?.run) clearLookup();
  [last, lastAt] = [reply, performance.now()];
}

function draw() {
  if (!last) return;
  drawGraph(last.graph, (id) => toneOf(ofNode(last.figures, id)));
  update(byId("cards"), cards(last));
  update(byId("connectors"), connectors(last));
  update(byId("totals"), [totals(last.figures)]);
}

async function refresh() {
  const answer = await ask();
  setTimeout(refresh, 1000);
  if (answer.reply) take(answer.reply);
  else if (document.body.className !== "stale") clearLookup();
  record(answer.reply);

  const [word, tone, notices] = standing(answer);
  update(byId("status"), [word]);
  byId("status").className = `pill ${tone}`.trim();
  update(byId("notices"), notices.map(([text, tone]) => make("li", { class: tone }, text)));
  byId("notices").hidden = !notices.length;
  document.body.className = answer.reply ? "" : "stale";
  draw();
}

addEventListener("resize", draw);
refresh();
