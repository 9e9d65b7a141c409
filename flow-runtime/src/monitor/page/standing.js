// How the pipeline stands, and which of its last metrics are still true.

import { toneOf } from "./holdups.js";
import { duration } from "./wording.js";

const WAITING = {
  standby: ["standing by", "", "Another copy is running. This one follows its commits, and takes over when that one falls silent."],
  restoring: ["restoring", "held", "The data folder is being restored from its replica. No input is read until then."],
};

// A word for the pipeline, its class, and the sentences that go with it. `last` is the last reply, of this `age` in seconds.
export function standing({ reply, refusal }, last, age) {
  const phase = last?.metrics.phase;
  const notices = (reply?.metrics.holdups ?? []).map((holdup) => [holdup.message, toneOf([holdup])]);
  if (refusal) return ["refused", "stuck", [[refusal, "stuck"]]];
  if (phase?.name === "failed") return ["failed", "stuck", [[phase.cause, "stuck"]]];
  if (phase?.name === "stopped") return [reply ? "stopping" : "stopped", "", notices];
  if (!reply) {
    const old = last ? `These metrics are ${duration(age)} old. ` : "";
    return ["no contact", "stuck", [[`${old}The process has ended or hangs, or the network is down.`, "stuck"]]];
  }
  const { holdups, replica } = reply.metrics;
  if (phase.name === "starting") {
    const [word, tone, sentence] = WAITING[replica?.role] ?? ["starting", "held"];
    return [word, tone, sentence ? [[sentence, tone], ...notices] : notices];
  }
  return [{ stuck: "stuck", held: "held back", "": "live" }[toneOf(holdups)], toneOf(holdups) || "live", notices];
}

// The last reply, with `ended`: the word that stands for all that its inputs and outputs were doing, once that is over or unknown.
export function stillTrue(last, hasAnswered) {
  const { phase, holdups } = last.metrics;
  const hasEnded = ["stopped", "failed"].includes(phase.name);
  if (hasAnswered && !hasEnded) return last;
  const ended = hasEnded ? (hasAnswered ? "stopping" : "stopped") : "unknown";
  return { ...last, ended, metrics: { ...last.metrics, holdups: hasAnswered ? holdups : [] } };
}
