// Selects the view, polls the console's status ten times a second, and dispatches keyboard shortcuts.

import { clearError, updateActions } from "./actions.js";
import { ConnectionError, callApi } from "./api.js";
import { enterCampaigns } from "./campaigns.js";
import { consumesKeys, getElement, setText, setVisible } from "./dom.js";
import { renderHeader, stopMachine } from "./header.js";
import "./import.js";
import { renderJob } from "./job.js";
import { getLiveSelection, renderLive } from "./live.js";
import { enterModels } from "./models.js";
import { enterReview, handleReviewKey } from "./review.js";
import { enterRig, renderRig } from "./rig.js";
import { getSelectedRunKey, renderRun } from "./run.js";
import { enterSetup } from "./setup.js";
import { state } from "./state.js";

const POLL_PERIOD_MS = 100;
const CONNECTION_TIMEOUT_MS = 1500;
const VIEW_INITIALIZERS = {
  run: enterRunView, live: () => {}, review: enterReview, models: enterModels, campaigns: enterCampaigns, rig: enterRig,
};

let view = "run";
let lastResponseMs = performance.now();
let refusalText = "";

function showView() {
  view = Object.hasOwn(VIEW_INITIALIZERS, location.hash.slice(1)) ? location.hash.slice(1) : "run";
  for (const name in VIEW_INITIALIZERS) setVisible(`view-${name}`, name === view);
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${view}`;
  if (state.status) return VIEW_INITIALIZERS[view]();
}

function enterRunView() {
  setVisible("running", state.status.run);
  setVisible("setup", !state.status.run);
  if (!state.status.run) return enterSetup();
}

function renderStatus(status) {
  const previous = state.status;
  state.status = status;
  renderHeader(status);
  renderRun(status);
  renderJob();
  renderRig(status);
  if (status.live) renderLive(status);
  if (!previous || (view === "run" && previous.run?.key !== status.run?.key)) showView();
}

async function pollStatus() {
  const startMs = performance.now();
  let status;
  try {
    const selection = { key: getSelectedRunKey(), live: view === "live" ? getLiveSelection() : null };
    status = await callApi("get_status", selection, AbortSignal.timeout(3 * CONNECTION_TIMEOUT_MS));
  } catch (error) {
    refusalText = error instanceof ConnectionError ? "" : error.message;
  }
  setTimeout(pollStatus, POLL_PERIOD_MS - (performance.now() - startMs));
  if (!status) return;
  [lastResponseMs, refusalText] = [performance.now(), ""];
  renderStatus(status);
  renderConnection();
}

function renderConnection() {
  const silenceMs = performance.now() - lastResponseMs;
  const isLost = silenceMs > CONNECTION_TIMEOUT_MS || Boolean(refusalText);
  state.isConnected = Boolean(state.status) && !isLost;
  updateActions();
  document.body.classList.toggle("disconnected", isLost);
  setVisible("lost", isLost);
  const advice = refusalText || "The numbers are out of date. A run continues, and this page cannot stop it.";
  if (isLost) setText("lost", `▲ No connection for ${Math.round(silenceMs / 1000)} s. ${advice}`);
}

addEventListener("keydown", (event) => {
  if (event.key === "F9") {
    event.preventDefault();
    stopMachine();
  } else if (event.key === "Escape") {
    clearError();
    event.target.blur();
  } else if (!(event.ctrlKey || event.altKey || event.metaKey || consumesKeys(event.target))) {
    const numberedView = Object.keys(VIEW_INITIALIZERS)[event.key - 1];
    if (numberedView) location.hash = numberedView;
    else if (view === "review") handleReviewKey(event);
  }
});

// A list that was operated with the pointer releases the focus, so that the shortcuts work again. One that is
// operated with the keyboard keeps it: there, each arrow or letter is a change, and the next must not be a shortcut.
let isPointerInput = false;
addEventListener("pointerdown", () => { isPointerInput = true; }, true);
addEventListener("keydown", () => { isPointerInput = false; }, true);
addEventListener("change", ({ target }) => {
  if (isPointerInput && target.matches("select")) target.blur();
});

addEventListener("hashchange", showView);
getElement("stop").onclick = stopMachine;
showView();
pollStatus();
setInterval(renderConnection, 2 * POLL_PERIOD_MS);
