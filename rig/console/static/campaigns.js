// The Campaigns view: finding and comparing campaigns, their runs and verdicts, and their reports and exports.

import { defineAction } from "./actions.js";
import { callApi, createLoader } from "./api.js";
import {
  createElement, createSimulatedTag, createTable, getElement, readForm, renderChildren, renderDescriptions, setOptions, setText, setVisible,
} from "./dom.js";
import { formatDate } from "./format.js";
import { defineJobAction } from "./job.js";
import { browserStorage, reloadCatalog, state } from "./state.js";

const VERDICT_TONES = { passed: "good", "awaiting inspection": "warn" };
const OUTCOME_TONES = { done: "good", stopped: "warn", failed: "bad", interrupted: "bad" };

const DEBOUNCE_MS = 250;

const [findForm, verdictForm, exportForm] = ["find", "enter-verdict", "export"].map(getElement);
let found = []; // [name, description] of each campaign that matches the filters
let comparedNames = [];
let debounceTimer;
let selectedName = browserStorage.get("campaign", "");
let exportOptions = null;
let displayed = { campaign: "", runs: [] };

const getCampaign = () => (found.find(([name]) => name === selectedName) ?? found[0])?.[0];

export async function enterCampaigns() {
  await reloadCatalog();
  exportOptions ??= await callApi("list_export_options");
  setOptions(exportForm.elements.what, exportOptions.contents);
  setOptions(exportForm.elements.format, exportOptions.formats);
  renderExportForm();
}

export function selectCampaign(name) {
  selectedName = name;
  browserStorage.set("campaign", name);
  if (location.hash === "#campaigns") return renderCampaigns();
  findForm.reset();
  location.hash = "campaigns";
}

const loadRuns = createLoader(
  async (campaign) => ({ campaign, runs: campaign ? await callApi("list_runs", { campaign }) : [] }),
  renderRuns,
);

const findCampaigns = createLoader(
  () => callApi("find_campaigns", { filters: readForm(findForm) }).catch(({ message }) => ({ campaigns: [], errors: [message] })),
  ({ campaigns, errors }) => {
    found = campaigns;
    comparedNames = comparedNames.filter((name) => state.campaigns.includes(name));
    setText("find-error", errors.join("\n"));
    setVisible("find-error", errors.length);
    renderCampaigns();
  },
);

function createCampaignRow([name, description]) {
  const oninput = ({ target }) => {
    comparedNames = [...comparedNames.filter((other) => other !== name), ...(target.checked ? [name] : [])];
    renderCompareButton();
  };
  return createElement("div",
    createElement("input", { type: "checkbox", checked: comparedNames.includes(name), ariaLabel: `Compare ${name}`, oninput }),
    createElement("button", { value: name, onclick: () => selectCampaign(name) },
      createElement("b", name), createElement("small", { title: description }, description)));
}

/** The campaign that was ticked first is the reference. */
function renderCompareButton() {
  setText("compare", comparedNames.length > 1 ? `Compare ${comparedNames.length - 1} with ${comparedNames[0]}` : "Tick two or more to compare");
}

function renderCampaigns() {
  const list = getElement("campaign-list");
  const emptyText = state.campaigns.length ? "No campaign matches." : "None yet. Run a protocol, or import files under Models.";
  renderChildren(list, [found, emptyText], () => (found.length ? found.map(createCampaignRow) : createElement("p.muted", emptyText)));
  for (const button of list.querySelectorAll("button")) button.ariaCurrent = button.value === getCampaign();
  renderCompareButton();
  return loadRuns(getCampaign());
}

function renderRuns({ campaign, runs }) {
  if (campaign !== displayed.campaign) verdictForm.reset();
  displayed = { campaign, runs };
  setText("campaign-title", campaign ?? "Runs");
  renderChildren(getElement("run-list"), displayed, () =>
    (runs.length ? runs.map(createRunCard) : campaign && createElement("p.muted", "It has imported recordings only.")));
  const tests = runs.filter(({ outcome }) => outcome).flatMap((run) =>
    run.tests.map(({ number, name }) => [`${run.name} ${number}`, `${run.name}: ${name}`]));
  setOptions(verdictForm.elements.test, tests);
  setVisible("enter-verdict", tests.length);
}

function createRunCard(run) {
  const details = [formatDate(run.started), run.tire && `tire ${run.tire}`, run.operator, `${run.takes} takes done`];
  return createElement("article",
    createElement("div.pair",
      createElement("b", `${run.name}: ${run.protocol} `, createSimulatedTag(run)),
      createElement(`b.${OUTCOME_TONES[run.outcome] ?? "signal"}`, run.outcome ?? "in progress")),
    createElement("p.muted", details.filter(Boolean).join(" · ")),
    renderDescriptions(createElement("dl.facts"), run.results),
    createTable(run.drives),
    run.tests.flatMap(({ name, entries }) => {
      const verdict = entries.at(-1)?.verdict;
      const rows = entries.map((entry) => [entry.verdict, entry.operator || "the run", entry.reason]);
      return [
        createElement("p", `${name}: `, createElement(`b.${verdict ? VERDICT_TONES[verdict] ?? "bad" : "muted"}`, verdict ?? "no verdict")),
        rows.length > 0 && createTable([["Verdicts, oldest first", "Entered by", "Reason"], ...rows]),
      ];
    }));
}

function renderExportForm() {
  const { what, format, model, decimal_comma: decimalComma } = exportForm.elements;
  setOptions(model, [["", "as stored by the runs"], ...state.models.filter(({ identity }) => identity).map(({ name }) => name)]);
  model.disabled = what.value !== "estimates";
  decimalComma.disabled = format.value !== "csv";
}

addEventListener("catalog", () => {
  if (!getElement("view-campaigns").hidden) findCampaigns();
});
findForm.oninput = () => {
  clearTimeout(debounceTimer);
  debounceTimer = setTimeout(findCampaigns, DEBOUNCE_MS);
};
exportForm.onchange = renderExportForm;

defineAction("enter-verdict", () => ["test", "verdict", "inspector"].every((name) => readForm(verdictForm)[name]), async () => {
  const { test, ...fields } = readForm(verdictForm);
  const [run, number] = test.split(" ");
  await callApi("enter_verdict", { ...fields, campaign: displayed.campaign, run, test: Number(number) });
  verdictForm.elements.verdict.value = verdictForm.elements.note.value = "";
  await findCampaigns();
});
defineJobAction("compare", () => comparedNames.length > 1, () => callApi("compare_campaigns", { campaigns: comparedNames }));
defineJobAction("campaign-report", getCampaign, () => callApi("write_report", { campaign: getCampaign() }));
defineJobAction("verify", getCampaign, () => callApi("verify_campaign", { campaign: getCampaign() }));
defineJobAction("revolutions", getCampaign, () => callApi("measure_revolutions", { campaign: getCampaign() }));
defineJobAction("export", () => getCampaign() && exportOptions, () => callApi("export_campaign", { ...readForm(exportForm), campaign: getCampaign() }));
