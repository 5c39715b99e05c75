// The Run view while a run is shown: progress, controls, gauges, takes and events.

import { defineAction } from "./actions.js";
import { callApi, createLoader } from "./api.js";
import { selectCampaign } from "./campaigns.js";
import { createElement, createTable, getElement, renderChildren, renderDescriptions, setOptions, setText, setVisible } from "./dom.js";
import { formatCount, formatDuration, formatFixed, formatLabel, formatMeasured } from "./format.js";
import { getRun, sendCommand } from "./header.js";
import { defineJobAction } from "./job.js";
import { selectReviewCampaign } from "./review.js";
import { prepareNewRun, prepareResume } from "./setup.js";

const OUTCOME_STYLES = {
  done: ["✓ Run complete", "good"], stopped: ["■ Run stopped", "warn"],
  failed: ["✕ Run failed", "bad"], interrupted: ["✕ Run interrupted", "bad"],
};
const TAKE_STYLES = {
  done: ["✓", "good"], "given up": ["✕", "bad"], skipped: ["»", "warn"], current: ["●", "signal"], pending: ["○", "muted"],
};
const EVENT_STYLES = { note: ["Note: ", "signal"], warning: ["▲ ", "warn"], alarm: ["✕ ", "bad"] };

let loadedRevision = "";
let selectedRunKey = ""; // empty until the operator selects one of several runs

export const getSelectedRunKey = () => selectedRunKey;
const loadRecord = createLoader((key) => callApi("get_run_record", { key }), renderRecord);

export function renderRun(status) {
  const { run } = status;
  if (!run) return;
  renderProgress(status);
  const axes = run.signals.filter(({ is_axis }) => is_axis);
  getElement("gauges").classList.toggle("compact", axes.length > 4);
  renderChildren(getElement("gauges"), [axes, run.state], () => axes.map((axis) => createGauge(axis, run.state)));
  renderSignalList(getElement("signals"), run.signals.filter(({ is_axis }) => !is_axis));
  const revision = JSON.stringify([run.key, run.revision]);
  if (revision === loadedRevision) return;
  loadedRevision = revision;
  loadRecord(run.key).catch(() => { loadedRevision = ""; });
}

export function renderSignalList(list, signals) {
  renderDescriptions(list, signals.map((signal) =>
    [formatLabel(signal.name), signal.stale ? "▲ no reading" : `${formatMeasured(signal)}${signal.typed ? " (typed)" : ""}`]));
}

function renderProgress({ run, runs }) {
  const isActive = !run.outcome;
  const [title, tone] = OUTCOME_STYLES[run.outcome] ?? [run.prompt ? "Waiting for your answer" : run.step || formatLabel(run.state), ""];
  setText("activity", run.verdict ? `${title}: ${run.verdict}` : title);
  getElement("activity").className = tone;
  setText("run-about", [run.protocol, run.campaign, run.tire, run.operator].filter(Boolean).join("  ·  "));
  setText("reason", getElement("alarm-text").textContent.includes(run.reason) ? "" : run.reason);
  renderDescriptions(getElement("run-facts"), [
    ["Elapsed", formatDuration(run.elapsed_s)], ["Time left", isActive && formatDuration(run.left_s)],
  ]);
  setVisible("run-bar", isActive);
  getElement("run-bar").value = run.elapsed_s / (run.elapsed_s + run.left_s) || 0;
  setText("pause", run.allowed_actions.includes("continue") ? "Continue" : "Pause");
  setText("skip", run.state === "recording" ? "Skip take" : "Skip step");
  for (const id of ["controls", "note"]) setVisible(id, isActive);
  setVisible("after-run", !isActive);
  setVisible("to-verdict", run.verdict);
  setVisible("resume-run", run.outcome !== "done");
  setVisible("fault", isActive && run.fault_kinds.length);
  setOptions(getElement("fault-kind"), [["", "Rehearse a fault"], ...run.fault_kinds]);
  setVisible("run-selector", runs.length > 1);
  setOptions(getElement("run-selector"), runs, selectedRunKey || run.key);
}

function createGauge({ name, unit, decimals, setpoint, target, measured, range: [low, high], typed, stale }, runState) {
  const [bar, marker] = [createElement("i"), createElement("b", { hidden: setpoint == null })];
  const toPercent = (value) => `${Math.min(Math.max((100 * (value - low)) / (high - low), 0), 100) || 0}%`;
  bar.style.width = toPercent(measured ?? low);
  marker.style.left = toPercent(setpoint);
  const [setpointText, targetText] = [formatFixed(setpoint, decimals), formatFixed(target, decimals)];
  const isRamping = runState === "moving" && target != null && targetText !== setpointText;
  return createElement("section",
    createElement("h2", formatLabel(name),
      createElement("span", createElement("small.muted", "set "), setpointText, isRamping && ` → ${targetText}`)),
    createElement("div.pair",
      createElement(stale ? "div.digits.stale" : "div.digits", formatFixed(measured, decimals), createElement("small", unit)),
      createElement("b.warn", stale ? "▲ stale reading" : typed && "typed, not measured")),
    createElement("div.scale", bar, marker));
}

function createTakeCell({ number, state, reason, rejected_count, conditions: [first = "", ...others] }) {
  const [symbol, tone] = TAKE_STYLES[state];
  return createElement(`li.${tone}`,
    createElement("b", `${symbol} ${first}`, createElement("span", number)),
    createElement("small", others.join(" · ")),
    createElement("small", { title: reason }, formatLabel(state),
      rejected_count > 0 && createElement("span.bad", ` · ✕ ${rejected_count} rejected`)));
}

function renderRecord({ takes, counts, drives, events }) {
  renderChildren(getElement("drives"), drives, createTable);
  renderChildren(getElement("tally"), counts, ({ rejected, ...stateCounts }) => [
    ...Object.entries(stateCounts).map(([state, count]) =>
      createElement(`span.${count ? TAKE_STYLES[state][1] : "muted"}`, `${TAKE_STYLES[state][0]} ${count} ${state}`)),
    createElement(rejected ? "span.bad" : "span.muted", `(${formatCount(rejected, "rejected attempt")})`),
  ]);
  const matrix = getElement("matrix");
  if (renderChildren(matrix, takes, () => takes.map(createTakeCell)) && !matrix.matches(":hover")) {
    matrix.querySelector(".signal")?.scrollIntoView({ block: "nearest" });
  }
  renderChildren(getElement("events"), events, () => events.toReversed().map(({ time_s, level, text }) => {
    const [prefix, tone] = EVENT_STYLES[level] ?? ["", ""];
    return createElement(`li.${tone}`, createElement("time", formatDuration(time_s)), createElement("span", prefix + text));
  }));
}

const isAllowed = (action) => getRun()?.allowed_actions.includes(action);
const isActive = () => getRun() && !getRun().outcome;
const isAtRest = () => getRun()?.outcome && getRun().state !== "unknown";

defineAction("pause", () => isAllowed("pause") || isAllowed("continue"), () => sendCommand(isAllowed("continue") ? "continue" : "pause"));
defineAction("skip", () => isAllowed("skip"), () => sendCommand("skip"));
defineAction("redo", () => isAllowed("redo"), () => sendCommand("redo"));
defineAction("fault", () => isActive() && getElement("fault-kind").value, async ({ target }) => {
  await sendCommand("fault", { text: getElement("fault-kind").value });
  target.reset();
});
defineAction("note", () => isActive() && getElement("note-text").value.trim(), async ({ target }) => {
  await sendCommand("note", { text: getElement("note-text").value });
  target.reset();
}, 0);
defineAction("new-run", isAtRest, () => {
  prepareNewRun();
  return callApi("dismiss_runs");
});
defineAction("resume-run", isAtRest, () => {
  prepareResume(getRun());
  return callApi("dismiss_runs");
});
defineAction("to-review", getRun, () => selectReviewCampaign(getRun().campaign));
defineAction("to-verdict", getRun, () => selectCampaign(getRun().campaign));
defineJobAction("run-report", getRun, () => callApi("write_report", { campaign: getRun().campaign }));
getElement("run-selector").onchange = ({ target }) => { selectedRunKey = target.value; };
