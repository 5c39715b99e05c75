// The Import form of the Models view.

import { ConnectionError, PageError, callApi, postRequest } from "./api.js";
import { getElement, readForm, setOptions, setText } from "./dom.js";
import { defineJobAction } from "./job.js";
import { state } from "./state.js";

const form = getElement("import");
const picker = getElement("files");
let wasSubmitted = false; // The fields hold the values of a failed import, which apply to its files only.

const getRelativePath = (file) => file.webkitRelativePath || file.name;
const getChosenFiles = () => [...picker.files].filter((file) => !/(^|\/)\./.test(getRelativePath(file)));

function renderListOptions() {
  const tables = getChosenFiles().map(getRelativePath).filter((name) => /\.(csv|tsv|txt|xlsx)$/i.test(name));
  setOptions(getElement("list"), [["", "none"], ...tables.sort()], "");
}

function clearStatedValues() {
  for (const control of getElement("stated-values").elements) control.value = "";
  wasSubmitted = false;
}

async function uploadFiles(files) {
  await callApi("begin_upload", { size_bytes: files.reduce((sum, file) => sum + file.size, 0) });
  for (const [index, file] of files.entries()) {
    setText("send", `Reading ${index + 1} of ${files.length}`);
    try {
      await postRequest(`/upload?${new URLSearchParams({ name: getRelativePath(file) })}`, { body: file });
    } catch (error) {
      if (!(error instanceof ConnectionError && state.isConnected)) throw error;
      throw new PageError(`Files: ${file.name} could not be read. If it has been changed or moved, choose it again.`, "files");
    }
  }
}

getElement("whole-directory").onchange = ({ target }) => {
  Object.assign(picker, { webkitdirectory: target.checked, value: "" });
  renderListOptions();
};

picker.onchange = () => {
  if (wasSubmitted) clearStatedValues();
  renderListOptions();
};

defineJobAction("import", () => getChosenFiles().length && readForm(form).campaign, async () => {
  const { campaign, list = "", ...options } = readForm(form);
  wasSubmitted = true;
  try {
    await uploadFiles(getChosenFiles());
    return await callApi("import_uploads", { campaign, table: list, options });
  } finally {
    setText("send", "Import");
  }
});

addEventListener("catalog", ({ detail: job }) => {
  if (job?.kind !== "import" || !wasSubmitted) return;
  clearStatedValues();
  picker.value = form.elements.campaign.value = "";
  renderListOptions();
});
