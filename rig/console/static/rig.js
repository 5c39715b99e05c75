// The Rig view: the rig's check, its live values, calibration, and the display units.

import { callApi } from "./api.js";
import { createElement, createTable, getElement, readForm, renderChildren, setOptions, setText, setVisible } from "./dom.js";
import { formatLabel } from "./format.js";
import { getRun } from "./header.js";
import { defineJobAction } from "./job.js";

const RESULT_TONES = { ok: "good", warning: "warn", FAILED: "bad" };

const form = getElement("calibrate");

export async function enterRig() {
  renderUnits(await callApi("describe_display_units"));
  const { path, channels, tables } = await callApi("describe_rig");
  setText("rig-path", path ?? "the simulator’s rig file");
  setOptions(form.elements.channel, channels);
  setOptions(form.elements.points, [["", "none: measure the references"], ...tables]);
  setVisible("calibrate", channels.length);
  setVisible("no-calibration", !channels.length);
}

function renderUnits({ kinds, is_overridden: isOverridden }) {
  const onchange = ({ target }) => callApi("select_display_unit", { unit: target.value }).finally(enterRig);
  getElement("units").disabled = isOverridden;
  setVisible("units-overridden", isOverridden);
  renderChildren(getElement("units"), kinds.map(({ kind }) => kind), () =>
    kinds.map(({ kind }) => createElement("label", formatLabel(kind), createElement("select", { name: kind, onchange }))));
  for (const { kind, choices, unit } of kinds) {
    setOptions(getElement("units").elements.namedItem(kind), choices.map((choice) => [choice, choice.replace("deg", "°")]), unit);
  }
}

/** The table of the last job on the rig stays until the next one replaces it. Live values turn grey when they stop. */
export function renderRig({ job }) {
  setVisible("rig-busy", !isRigFree());
  const output = getElement("rig-output");
  if (job?.uses_rig) {
    setText("rig-title", job.title);
    output.dataset.kind = job.kind;
    renderChildren(output, job.table, (rows) => createTable(rows.map((cells) =>
      cells.map((text) => (job.kind === "doctor" && RESULT_TONES[text] ? createElement(`b.${RESULT_TONES[text]}`, text) : text)))));
  }
  output.classList.toggle("stale", output.dataset.kind === "watch" && !(job?.kind === "watch" && job.state === "working"));
}

const isRigFree = () => !getRun() || getRun().outcome;

form.onchange = () => { form.elements.references.disabled = Boolean(form.elements.points.value); };

defineJobAction("check-rig", isRigFree, () => callApi("check_rig"));
defineJobAction("watch-values", isRigFree, () => callApi("watch_values"));
defineJobAction("calibrate", () => {
  const { channel, by, references, points } = readForm(form);
  return isRigFree() && channel && by && (references || points);
}, () => callApi("calibrate_channel", readForm(form)));
