// The state that several views share. Each value is kept here only.

import { callApi } from "./api.js";
import { createElement, getElement, renderChildren } from "./dom.js";

export const state = {
  isConnected: false,
  status: null, // the latest response of get_status
  campaigns: [],
  models: [],
};

const createStorage = (storage) => ({
  get: (key, fallback) => JSON.parse(storage.getItem(key)) ?? fallback,
  set: (key, value) => storage.setItem(key, JSON.stringify(value)),
});
export const browserStorage = createStorage(localStorage);
export const tabStorage = createStorage(sessionStorage); // survives a reload, and ends with the tab

/** Read the data directory again, and dispatch "catalog". `finishedJob` is the job that has just changed it. */
export async function reloadCatalog(finishedJob) {
  Object.assign(state, await callApi("get_catalog"));
  renderChildren(getElement("campaign-names"), state.campaigns, (names) => names.map((name) => new Option(name)));
  dispatchEvent(new CustomEvent("catalog", { detail: finishedJob }));
}

// The key includes the identity, so that another model of the same name never runs live unasked.
const getModelKey = ({ name, identity }) => `${name} ${identity}`;
const isLiveModel = (model) => browserStorage.get("models", []).includes(getModelKey(model));
export const getLiveModelNames = () => state.models.filter(isLiveModel).map(({ name }) => name);

export function createLiveModelCheckbox(model) {
  const key = getModelKey(model);
  const oninput = ({ target }) => {
    const otherKeys = browserStorage.get("models", []).filter((other) => other !== key);
    browserStorage.set("models", target.checked ? [...otherKeys, key] : otherKeys);
    for (const checkbox of document.getElementsByName(key)) checkbox.checked = target.checked;
  };
  return createElement("input", {
    type: "checkbox", name: key, checked: isLiveModel(model), disabled: !model.identity, ariaLabel: `Use ${model.name}`, oninput,
  });
}
