// The Models view: labeling, training, adapting and scoring, and each model's card.

import { callApi, createLoader } from "./api.js";
import { createElement, createSimulatedTag, getElement, readForm, renderChildren, renderDescriptions, setOptions, setText, setVisible } from "./dom.js";
import { findUnusedName } from "./format.js";
import { defineJobAction } from "./job.js";
import { createLiveModelCheckbox, reloadCatalog, state } from "./state.js";

const trainForm = getElement("train");
let tasks = null; // by name: {methods, settings}
let selectedName = "";
let channels = [];

const getSelectedModel = () => state.models.find(({ name }) => name === selectedName) ?? state.models[0];
const getInputChannels = () => new FormData(trainForm).getAll("channel");
const getModelNames = () => state.models.map(({ name }) => name);

export async function enterModels() {
  [tasks] = await Promise.all([tasks ?? callApi("list_tasks"), reloadCatalog()]);
  setOptions(getElement("task"), Object.keys(tasks));
  renderTask();
}

function renderModels() {
  const selected = getSelectedModel();
  renderChildren(getElement("models"), state.models, (models) => (models.length
    ? models.map((model) => createElement("div", createLiveModelCheckbox(model),
      createElement("button", { value: model.name, onclick: () => selectModel(model.name) },
        createElement("b", model.name), createSimulatedTag(model),
        createElement("small", model.error ? "✕ cannot be read" : `${model.task} · ${model.method}`))))
    : createElement("p.muted", "None yet. Train one from a campaign.")));
  for (const button of getElement("models").querySelectorAll("button")) button.ariaCurrent = button.value === selected.name;
  setVisible("model-actions", selected?.identity);
  setVisible("adapt", selected?.task === "force");
  setText("card-name", selected?.name ?? "Model card");
  renderChildren(getElement("card"), selected, () => selected && (selected.error ? createElement("p.problem", selected.error) : createCard(selected)));
}

function selectModel(name) {
  selectedName = name;
  renderModels();
}

function createCard(model) {
  const createSection = (title, pairs) => (pairs.length ? [createElement("h3", title), renderDescriptions(createElement("dl.facts"), pairs)] : []);
  return [
    model.simulated && createElement("p.warn", createSimulatedTag(model), " Trained and scored on simulated data."),
    renderDescriptions(createElement("dl.figures"), model.scores.slice(0, 3)),
    createElement("p.muted", model.validation),
    ...createSection("More scores", model.scores.slice(3)),
    ...createSection("Trained within", model.ranges),
    ...createSection("Identity", model.details),
  ];
}

const loadChannels = createLoader(
  (campaign) => (campaign ? callApi("list_channels", { campaign }) : []),
  (names) => {
    channels = names;
    renderChildren(getElement("inputs"), names, () => [
      createElement("legend", "Input channels (none ticked: automatic)"),
      ...names.map((value) => createElement("label.check", createElement("input", { type: "checkbox", name: "channel", value }), value)),
    ]);
    renderTask();
  },
);

function renderTask() {
  const task = getElement("task").value;
  if (!task) return;
  const isForce = task === "force";
  setOptions(getElement("method"), tasks[task].methods);
  setOptions(getElement("load-cell"), [["", "automatic"], ...channels]);
  for (const [id, isUsed] of [["load-cell", isForce], ["window", !isForce], ["target", !isForce]]) {
    getElement(id).disabled = getElement(id).closest("label").hidden = !isUsed;
  }
  renderChildren(getElement("task-settings"), tasks[task].settings, (settings) => Object.entries(settings).map(([name, help]) =>
    createElement("label.wide", `${name}: ${help}`, createElement("input", { name: `setting:${name}` }))));
  const campaign = getElement("train-campaign").value;
  getElement("model-name").defaultValue = campaign && findUnusedName(`${campaign}-${task}`, getModelNames());
}

addEventListener("catalog", ({ detail: job }) => {
  if (job?.kind === "train" || job?.kind === "adapt") selectedName = job.subject;
  setOptions(getElement("train-campaign"), state.campaigns, job?.kind === "import" ? job.subject : undefined);
  setOptions(getElement("score-campaign"), state.campaigns);
  if (!getElement("view-models").hidden) loadChannels(getElement("train-campaign").value);
  renderModels();
});

getElement("train-campaign").onchange = ({ target }) => loadChannels(target.value);
getElement("task").onchange = renderTask;

defineJobAction("label", () => getElement("train-campaign").value, () =>
  callApi("label_campaign", { campaign: getElement("train-campaign").value, channel: getInputChannels()[0] }));

defineJobAction("train", () => ["campaign", "task", "name"].every((name) => readForm(trainForm)[name]), () => {
  const values = readForm(trainForm);
  const { campaign, task, method, name, window, target } = values;
  const targets = target && task === "force" ? [target] : target?.split(",").map((part) => part.trim());
  const settings = Object.fromEntries(Object.keys(tasks[task].settings).map((key) => [key, values[`setting:${key}`]]));
  return callApi("train_model", { campaign, task, method, name, window, targets, settings, channels: getInputChannels() });
});

const getScoreRequest = () => ({ campaign: getElement("score-campaign").value, model: getSelectedModel()?.name });
defineJobAction("score", () => getScoreRequest().campaign, () => callApi("score_model", getScoreRequest()));
defineJobAction("adapt", () => getScoreRequest().campaign, () => {
  const { campaign, model } = getScoreRequest();
  return callApi("adapt_model", { campaign, model, name: findUnusedName(`${model}-${campaign}`, getModelNames()) });
});
