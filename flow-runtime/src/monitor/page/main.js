// Asks for the metrics once a second, and says how the pipeline stands.

import { cards } from "./cards.js";
import { connectors } from "./connectors.js";
import { byId, make, update } from "./dom.js";
import { drawGraph } from "./graph.js";
import { forget, record } from "./history.js";
import { ofNode, toneOf } from "./holdups.js";
import { clearLookup, setUpLookup } from "./lookup.js";
import { standing, stillTrue } from "./standing.js";
import { bytes, counted, duration, whole } from "./wording.js";

const PATIENCE_MS = 3000;
// Metrics older than this say so.
const STALE_SECONDS = 3;

// The last reply, and when it came.
let last;
let lastAt;
let hasAnswered = false;

// Gives a `reply`, or a `refusal` in the server's words, or neither.
async function ask() {
  try {
    const response = await fetch("page/metrics", { signal: AbortSignal.timeout(PATIENCE_MS) });
    return response.ok ? { reply: await response.json() } : { refusal: (await response.text()) || response.statusText };
  } catch {
    return {};
  }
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
    replica && `replica ${replica.place}, commit ${whole(replica.commit)}`,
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
  const shown = stillTrue(last, hasAnswered);
  drawGraph(shown.graph, (id) => toneOf(ofNode(shown.metrics, id)));
  update(byId("cards"), cards(shown));
  update(byId("connectors"), connectors(shown));
  update(byId("totals"), [totals(shown.metrics)]);
}

async function refresh() {
  const answer = await ask();
  setTimeout(refresh, 1000);
  if (answer.reply) take(answer.reply);
  else if (hasAnswered) clearLookup();
  hasAnswered = Boolean(answer.reply);
  record(answer.reply);

  const [word, tone, notices] = standing(answer, last, (performance.now() - lastAt) / 1000);
  update(byId("status"), [word]);
  byId("status").className = `pill ${tone}`.trim();
  update(byId("notices"), notices.map(([text, tone]) => make("li", { class: tone }, text)));
  byId("notices").hidden = !notices.length;
  document.body.className = hasAnswered ? "" : "stale";
  draw();
}

addEventListener("resize", draw);
refresh();
