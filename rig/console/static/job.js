// The footer that shows the background job, and the controls that start one.

import { defineAction, markInvalidField } from "./actions.js";
import { callApi, token } from "./api.js";
import { createTable, getElement, renderChildren, setText, setVisible } from "./dom.js";
import { reloadCatalog, state } from "./state.js";

let finishedJobId;
let startedJob = null; // {id, scope}: the job that this page started last, and the form that it came from

const getJob = () => state.status?.job;
export const isJobActive = () => ["working", "cancelling"].includes(getJob()?.state);

/** Define an action whose `startJob` returns the new job. It is disabled while another job is active. */
export function defineJobAction(id, isEnabled, startJob) {
  defineAction(id, () => !isJobActive() && isEnabled(), async (event) => {
    startedJob = { id: (await startJob(event)).id, scope: getElement(id).closest("form, section") };
  });
}

export function renderJob() {
  const job = getJob();
  setVisible("job", job);
  if (!job) return;
  const [stage, done, total] = job.progress;
  const progress = total ? `${stage}, ${done} of ${total}` : stage;
  const [text, tone] = job.prompt ? [`${job.title}: ${job.prompt[0]}`, "warn"] : {
    working: [`${job.title}: ${progress}`, "signal"],
    cancelling: [`${job.title}: cancelling`, "warn"],
    cancelled: [`■ ${job.title}: cancelled.`, "warn"],
    done: [`✓ ${job.title}: done. ${job.result?.text}`, "good"],
    failed: [`✕ ${job.title}: failed. ${job.error?.error}`, "bad"],
  }[job.state];
  setText("job-text", text);
  getElement("job").className = `banner ${tone}`;
  setVisible("job-bar", isJobActive() && !job.prompt && job.kind !== "watch");
  getElement("job-bar").value = done / total || 0;
  setVisible("job-continue", job.prompt);
  setText("job-continue", job.prompt?.[1] ?? "");
  renderChildren(getElement("job-table"), job.uses_rig ? [] : job.table, createTable);
  setVisible("job-cancel", isJobActive());
  setVisible("job-close", !isJobActive());
  setVisible("job-link", job.result?.link_text);
  setText("job-link", job.result?.link_text ?? "");
  getElement("job-link").href = `/files/${token}/${job.result?.link_path.split("/").map(encodeURIComponent).join("/")}`;
  if (isJobActive() || finishedJobId === job.id) return;
  finishedJobId = job.id;
  if (startedJob?.id === job.id) markInvalidField(startedJob.scope, job.error?.field);
  // After a reload, the job that had finished earlier must not change any selection or form.
  reloadCatalog(job.state === "done" && startedJob?.id === job.id ? job : null);
}

defineAction("job-continue", () => getJob()?.prompt, () => callApi("continue_job", { prompt_count: getJob().prompt_count }));
defineAction("job-cancel", () => getJob()?.state === "working", () => callApi("cancel_job"));
defineAction("job-close", () => !isJobActive(), () => callApi("dismiss_job"));
