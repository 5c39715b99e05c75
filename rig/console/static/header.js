// What every view shows of a run: the machine's state, STOP, the alarm and the prompt.

import { defineAction, showError } from "./actions.js";
import { ConnectionError, PageError, callApi } from "./api.js";
import { createElement, getElement, renderChildren, renderDescriptions, setText, setVisible } from "./dom.js";
import { formatDuration, formatLabel, formatMeasured } from "./format.js";
import { state } from "./state.js";

const STOP_TIMEOUT_MS = 2000;
const STATE_STYLES = {
  recording: ["●", "signal"], asking: ["?", "warn"], paused: ["❚❚", "warn"], stopping: ["▼", "warn"],
  "at rest": ["✓", "good"], unknown: ["▲", "bad"],
};

let lastAnswer = null; // {promptKey, eventNumber}: a warning after that event is the reason for a rejected answer
let manualCheck = null; // {key, axes}: the axes without feedback, which the operator has to check at the machine

export const getRun = () => state.status?.run;
export const sendCommand = (action, fields) => callApi("send_command", { key: getRun().key, command: { action, ...fields } });
const getPromptKey = (run) => `${run.key} ${run.prompt.number}`;

export function renderHeader({ run, simulate }) {
  // While a run is shown, its record decides the mark, whatever the console's own options are.
  const isSimulated = run ? run.simulated : simulate;
  setVisible("simulated", isSimulated);
  document.title = [run?.prompt ? "Answer needed" : run?.state, "tirerig", isSimulated && "SIMULATED"].filter(Boolean).join(" · ");
  document.body.classList.toggle("outdated", Boolean(run?.outcome || run?.frozen));
  const [symbol, tone] = run ? (STATE_STYLES[run.state] ?? ["▶", "ink"]) : ["", "muted"];
  setText("state", run ? `${symbol} ${run.state === "unknown" ? "State unknown" : formatLabel(run.state)}` : "No run");
  getElement("state").className = `live ${tone}`;
  renderDescriptions(getElement("summary"), run && !run.outcome ? [
    ...run.signals.filter(({ primary }) => primary).map((signal) => [formatLabel(signal.name), formatMeasured(signal)]),
    ["Time left", formatDuration(run.left_s)],
  ] : []);
  renderAlarm(run);
  renderPrompt(run);
}

function renderAlarm(run) {
  const isUnknown = run?.state === "unknown";
  if (manualCheck && !(isUnknown && manualCheck.key === run.key)) manualCheck = null;
  const cause = run?.frozen ? "The controller has gone silent." : run?.reason;
  const text = manualCheck ? `The ${manualCheck.axes.join(" and ")} has no feedback. Go to the machine and check that it is at rest.`
    : isUnknown ? `The machine may still be moving. ${cause}` : run?.alarm;
  setVisible("alarm", text);
  setText("alarm-text", text ? `▲ ${text}` : "");
  setVisible("check-rest", isUnknown && run.outcome);
  setText("check-rest", manualCheck ? "I have seen it at rest" : "Check the machine");
}

function renderPrompt(run) {
  const prompt = run?.prompt;
  setVisible("prompt", prompt);
  if (!prompt) return;
  const event = run.last_event;
  const isRejected = lastAnswer?.promptKey === getPromptKey(run) && event?.number > lastAnswer.eventNumber && event.level === "warning";
  setText("prompt-text", isRejected ? `${prompt.text}\n✕ ${event.text}` : prompt.text);
  renderChildren(getElement("prompt-answers"), getPromptKey(run), () => (prompt.choices.length
    ? prompt.choices.map((value) => createElement("button.primary", { value }, value))
    : [
      createElement("input", { name: "answer", ariaLabel: "Answer", placeholder: "Answer, if one is asked for", autocomplete: "off" }),
      createElement("button.primary", "Continue"),
    ]));
}

export async function stopMachine() {
  try {
    await callApi("stop_run", { key: getRun()?.key ?? "" }, AbortSignal.timeout(STOP_TIMEOUT_MS));
  } catch (error) {
    const cause = error instanceof ConnectionError ? "The console did not confirm the stop." : error.message;
    showError(new PageError(`${cause} If the machine is moving, use its emergency stop.`));
  }
}

defineAction("prompt", () => getRun()?.prompt, ({ target, submitter }) => {
  const run = getRun();
  lastAnswer = { promptKey: getPromptKey(run), eventNumber: run.last_event?.number ?? 0 };
  return sendCommand("answer", { text: target.elements.answer?.value ?? submitter.value, prompt: run.prompt.number });
});

defineAction("check-rest", () => getRun()?.outcome, async () => {
  const { key } = getRun();
  const axes = await callApi("confirm_rest", { key, inspected_axes: manualCheck?.axes ?? [] });
  manualCheck = axes.length ? { key, axes } : null;
});
