// The Run view before a start: the protocol, its form and its dry run.

import { clearInvalidFields, defineAction, markInvalidField, updateActions } from "./actions.js";
import { callApi } from "./api.js";
import { createElement, createSimulatedTag, getElement, renderChildren, renderDescriptions, setText, setVisible } from "./dom.js";
import { findUnusedName, formatBytes, formatDuration, formatLabel } from "./format.js";
import { drawPlot } from "./plot.js";
import { browserStorage, createLiveModelCheckbox, getLiveModelNames, reloadCatalog, state } from "./state.js";

const DEBOUNCE_MS = 500;
const REQUIRED_FIELDS = { operator: "Operator", tire: "Tire", out: "Campaign" };

const form = getElement("settings");
let protocol = browserStorage.get("protocol", "load_sweep");
let tables = [];
let isChecking = false;
let debounceTimer;
let dryRun = null; // {requestKey, checkId} of the dry run that is displayed; `checkId` is null if it was refused

const getText = (id) => getElement(id).value.trim();
const isResuming = () => getElement("resume").checked;
const stripBackticks = (docstring) => docstring.replaceAll("`", "");

export async function enterSetup() {
  const [setup] = await Promise.all([callApi("get_setup"), reloadCatalog()]);
  tables = setup.tables;
  setVisible("pace-field", state.status.simulate);
  getElement("pace").disabled = !state.status.simulate;
  for (const id of ["operator", "tire"]) getElement(id).defaultValue = browserStorage.get(id, "");
  renderChildren(getElement("protocols"), setup.protocols, (protocols) => protocols.map(({ name, summary }) =>
    createElement("button", { value: name, onclick: () => selectProtocol(name) },
      createElement("b", name), createElement("small", { title: stripBackticks(summary) }, stripBackticks(summary)))));
  if (!setup.protocols.some(({ name }) => name === protocol)) protocol = setup.protocols[0].name;
  await checkProtocol();
}

export function prepareResume(run) {
  getElement("out").value = run.campaign;
  getElement("resume").checked = true;
}

/** Replace the campaign field, which discards a typed name and lets it follow its default again. */
export function prepareNewRun() {
  const field = getElement("out");
  const emptyForm = createElement("form", field.cloneNode());
  emptyForm.reset();
  field.replaceWith(emptyForm.firstChild);
  getElement("resume").checked = getElement("allow-rig-change").checked = false;
}

function selectProtocol(name) {
  if (isResuming()) prepareNewRun();
  if (name !== protocol) renderChildren(getElement("parameters"), null, () => []);
  protocol = name;
  browserStorage.set("protocol", name);
  return checkProtocol();
}

function renderSelection() {
  for (const button of getElement("protocols").children) button.ariaCurrent = !isResuming() && button.value === protocol;
  getElement("out").defaultValue = findUnusedName(`${new Date().toLocaleDateString("sv")}-${protocol}`, state.campaigns);
  const isExisting = state.campaigns.includes(getText("out"));
  setText("campaign-remark", isExisting && !isResuming() ? "This campaign exists. The run is added to it." : "");
  const missing = Object.keys(REQUIRED_FIELDS).filter((id) => !getText(id)).map((id) => REQUIRED_FIELDS[id]);
  setText("start-remark", missing.length ? `Fill in ${new Intl.ListFormat("en").format(missing)}.` : "");
}

function createParameterField({ name, kind, unit, choices, default: defaultText }) {
  const options = kind === "flag" ? ["yes", "no"] : kind === "file" ? tables : choices;
  const hasOneUnit = unit && defaultText?.endsWith(` ${unit}`) && !defaultText.slice(0, -unit.length).includes(unit);
  const value = hasOneUnit ? defaultText.slice(0, -unit.length - 1) : (defaultText ?? "");
  const control = options.length || kind === "file"
    ? createElement("select", [...new Set([value, ...options])].map((text) => new Option(text.split(/[\\/]/).at(-1), text)))
    : createElement("input", { defaultValue: value });
  control.name = `parameter:${name}`;
  Object.assign(control.dataset, { parameter: name, initial: value });
  const isWide = kind === "quantities" || kind === "file" || value.length > 16;
  return createElement(isWide ? "label.wide" : "label", formatLabel(name),
    createElement("span.with-unit", control, unit && createElement("i", unit)), createElement("output"));
}

const getParameterControls = () => [...form.querySelectorAll("[data-parameter]")];

/** Everything that the dry run depends on. Parameters at their defaults are left out. */
function buildRequest() {
  const models = getLiveModelNames();
  if (isResuming()) return { resume: getText("out"), models, allow_rig_change: getElement("allow-rig-change").checked };
  const changed = getParameterControls().filter(({ value, dataset }) => value !== dataset.initial);
  return { protocol, values: Object.fromEntries(changed.map(({ value, dataset }) => [dataset.parameter, value])), models };
}

const isDryRunCurrent = () => dryRun?.requestKey === JSON.stringify(buildRequest());

/** Run one dry run at a time, and repeat it until it is that of the form's current content. */
async function checkProtocol() {
  dryRun = null;
  renderSelection();
  renderPendingState();
  if (isChecking) return;
  isChecking = true;
  const request = buildRequest();
  const result = await callApi("check_protocol", request).catch(({ message, field }) => ({ error: message, field }));
  isChecking = false;
  if (request.protocol === buildRequest().protocol) renderForm(result, request);
  if (JSON.stringify(request) !== JSON.stringify(buildRequest())) return checkProtocol();
  dryRun = { requestKey: JSON.stringify(request), checkId: result.check_id };
  renderPlan(result);
  renderSelection();
  renderPendingState();
}

function renderPendingState() {
  form.closest("#setup").classList.toggle("pending", !isDryRunCurrent());
  updateActions();
}

function renderForm({ doc = "", parameters, tire }, request) {
  setText("protocol-about", stripBackticks(doc));
  // A script that fails to load has no parameters. The fields stay, so that what was typed is not lost.
  if (parameters || isResuming()) {
    renderChildren(getElement("parameters"), [request.protocol, parameters, tables], () => (parameters ?? []).map(createParameterField));
  }
  getElement("parameters").disabled = getElement("tire").disabled = isResuming();
  if (tire != null) getElement("tire").value = tire || "not given";
}

function renderPlan({ error, field, parsed_values = {}, resumes, time_s, axes = [], takes, warnings = [], ...plan }) {
  clearInvalidFields(form);
  markInvalidField(form, field);
  setVisible("rig-change", isResuming() && (field === "allow_rig_change" || getElement("allow-rig-change").checked));
  for (const control of getParameterControls()) {
    const parsed = parsed_values[control.dataset.parameter];
    control.closest("label").lastChild.textContent = parsed && control.matches("input") ? `= ${parsed}` : "";
  }
  setText("plan-title", resumes ? `What remains of ${resumes}` : "Dry run");
  renderChildren(getElement("plan-remarks"), [error, warnings], () => [
    error && createElement("p.problem", `✕ ${error}`), ...warnings.map((text) => createElement("p.problem.warn", `▲ ${text}`)),
  ]);
  const lanes = axes.map(({ name, unit, values }) => ({
    name: `${formatLabel(name)}, ${unit}`, includeZero: true, lines: [{ x: time_s, y: values, color: "signal", width: 2 }],
  }));
  drawPlot(getElement("plan-plot"), { xRange: [0, plan.duration_s], isTime: true, bands: takes, lanes });
  renderDescriptions(getElement("plan-facts"), error ? [] : [
    ["Duration", formatDuration(plan.duration_s)], ["Takes", String(takes.length)],
    ["Disk use", formatBytes(plan.disk_bytes)], ["Free", formatBytes(plan.free_bytes)],
  ]);
}

addEventListener("catalog", () => {
  renderChildren(getElement("run-models"), state.models.filter(({ error }) => !error), (models) => (models.length
    ? models.map((model) => createElement("label.check",
      createLiveModelCheckbox(model), model.name, createElement("span.muted", `· ${model.task}`), createSimulatedTag(model)))
    : createElement("p.muted", "None yet. Train one under Models.")));
  renderSelection();
});

form.oninput = () => {
  renderSelection();
  renderPendingState();
  clearTimeout(debounceTimer);
  if (!isDryRunCurrent()) debounceTimer = setTimeout(checkProtocol, DEBOUNCE_MS);
};

form.addEventListener("keydown", (event) => {
  if (event.key === "Enter") event.preventDefault(); // Enter in a field must never start the machine.
});

const canStart = () => isDryRunCurrent() && dryRun.checkId && Object.keys(REQUIRED_FIELDS).every(getText);

defineAction("settings", canStart, async () => {
  const [operator, tire, campaign] = Object.keys(REQUIRED_FIELDS).map(getText);
  browserStorage.set("operator", operator);
  browserStorage.set("tire", tire);
  const pace = getElement("pace").disabled ? undefined : getElement("pace").valueAsNumber;
  setText("start", "Starting…");
  try {
    await callApi("start_run", { check_id: dryRun.checkId, campaign, operator, tire, pace });
    dryRun = null;
    prepareNewRun();
  } finally {
    setText("start", "Start run");
  }
});
