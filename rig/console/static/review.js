// The Review view: a take's segments, the most doubtful first, and the keys that correct them.

import { clearError, defineAction, showError, updateActions } from "./actions.js";
import { PageError, callApi } from "./api.js";
import { createElement, createSimulatedTag, getElement, renderChildren, renderDescriptions, setOptions, setText } from "./dom.js";
import { formatCount, formatFixed } from "./format.js";
import { defineJobAction } from "./job.js";
import { computeRange, drawPlot, findNearestLine } from "./plot.js";
import { browserStorage, reloadCatalog, state, tabStorage } from "./state.js";

const PAGE_SIZE = 16;
const ANGLE_RANGE_DEG = [-45, 45];
const CONFIRM_DELAY_MS = 700; // A take that opened by itself cannot be confirmed sooner: nobody has seen it yet.

// `found` identifies a contact within its take, and stays the same when it is moved or labeled again.
const selection = browserStorage.get("review", { campaign: "", take: "", found: null });
let takes = [];
let canUndo = false;
let take = null; // the open take: its `summary`, and arrays in order of doubt
let segmentIndex = 0;
let page = { firstIndex: -1, segments: [] };
let confirmAllowedMs = 0;

// Keys may arrive faster than responses, so actions run one after another.
let queue = Promise.resolve();
function enqueueAction(action) {
  queue = queue.then(action).catch((error) => showError(error, getElement("take-list")));
  return queue;
}

export const enterReview = () => reloadCatalog();

export function selectReviewCampaign(campaign) {
  selection.campaign = campaign;
  location.hash = "review";
}

const countSegments = ({ counts }) => (counts ? counts.kept + counts.rejected : 0);
const isConfirmed = (summary) => countSegments(summary) > 0 && summary.counts.corrected === countSegments(summary);
const needsReview = (summary) => countSegments(summary) > 0 && !isConfirmed(summary);
const getTakeIndex = () => takes.findIndex(({ name }) => name === take?.summary.name);
const getTakeKey = () => ({ campaign: selection.campaign, name: take.summary.name });
const getReviewer = () => getElement("reviewer").value.trim();
const hasSegments = () => take?.sample.length > 0;

async function loadTakes() {
  const { campaign } = selection;
  ({ takes, can_undo: canUndo } = campaign ? await callApi("list_takes", { campaign }) : { takes: [] });
}

/** Load the selected campaign, and keep the selected take and segment if they are in it. */
async function openCampaign() {
  setOptions(getElement("review-campaign"), state.campaigns, selection.campaign);
  selection.campaign = getElement("review-campaign").value;
  await loadTakes();
  const selected = takes.find(({ name }) => name === selection.take);
  await openTake(selected ?? takes.find(needsReview) ?? takes[0], selected && selection.found);
}

async function openTake(summary, found) {
  take = summary?.counts
    ? await callApi("get_take", { campaign: selection.campaign, name: summary.name })
    : summary && { summary, sample: [], found: [] };
  page = { firstIndex: -1, segments: [] };
  if (take?.overlay) {
    // The range follows the accepted segments, so that one spike does not flatten all the others.
    const lines = take.overlay.map((y) => ({ y }));
    const acceptedLines = lines.filter((_, row) => take.accepted[take.overlay_indices[row]]);
    const [low, high] = computeRange(acceptedLines.length ? acceptedLines : lines);
    take.yRange = [low - 0.12 * (high - low), high];
  }
  await selectSegment(take?.found.indexOf(found) ?? 0);
  getElement("takes").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
}

async function selectSegment(requestedIndex, reloadPage) {
  segmentIndex = Math.max(Math.min(requestedIndex, (take?.sample.length ?? 0) - 1), 0);
  const firstIndex = segmentIndex - (segmentIndex % PAGE_SIZE);
  if (hasSegments() && (reloadPage || firstIndex !== page.firstIndex)) {
    page = { firstIndex, segments: await callApi("get_segments", { ...getTakeKey(), first_index: firstIndex, count: PAGE_SIZE }) };
  }
  if (take) takes[getTakeIndex()] = take.summary;
  browserStorage.set("review", Object.assign(selection, { take: take?.summary.name, found: take?.found[segmentIndex] }));
  renderTakes();
  renderSegments();
  updateActions();
}

async function correctSegment(action) {
  Object.assign(take, await callApi("correct_labels", { ...getTakeKey(), action, sample: take.sample[segmentIndex], author: getReviewer() }));
  canUndo = true;
  if (action === "accept" || action === "reject") return selectSegment(segmentIndex + 1);
  if (action === "confirm") {
    takes[getTakeIndex()] = take.summary;
    await openTake(takes.slice(getTakeIndex()).find(needsReview) ?? takes.find(needsReview) ?? take.summary);
    confirmAllowedMs = performance.now() + CONFIRM_DELAY_MS;
    return updateActions();
  }
  await selectSegment(segmentIndex, true);
  take.overlay[take.overlay_indices.indexOf(segmentIndex)] &&= page.segments[segmentIndex - page.firstIndex].segment;
  renderSegments();
}

async function undoCorrection() {
  const { name, found } = await callApi("undo_correction", { campaign: selection.campaign, author: getReviewer() });
  await loadTakes();
  await openTake(takes.find((summary) => summary.name === name) ?? take?.summary, found);
}

const canConfirm = () => hasSegments() && !isConfirmed(take.summary) && performance.now() > confirmAllowedMs;

// By key: the button's id, the precondition, and the correction. The precondition is checked when its turn comes.
const CORRECTIONS = {
  a: ["accept", hasSegments, () => correctSegment("accept")],
  r: ["reject", hasSegments, () => correctSegment("reject")],
  ",": ["earlier", hasSegments, () => correctSegment("earlier")],
  ".": ["later", hasSegments, () => correctSegment("later")],
  u: ["undo", () => canUndo, undoCorrection],
  c: ["confirm", canConfirm, () => correctSegment("confirm")],
};
const NAVIGATION = {
  arrowleft: () => selectSegment(segmentIndex - 1),
  arrowright: () => selectSegment(segmentIndex + 1),
  pageup: () => selectSegment(segmentIndex - PAGE_SIZE),
  pagedown: () => selectSegment(segmentIndex + PAGE_SIZE),
  arrowup: () => getTakeIndex() > 0 && openTake(takes[getTakeIndex() - 1]),
  arrowdown: () => takes[getTakeIndex() + 1] && openTake(takes[getTakeIndex() + 1]),
};

function enqueueCorrection(key) {
  const [, isPossible, correct] = CORRECTIONS[key];
  return enqueueAction(() => {
    if (!isPossible()) return;
    if (!getReviewer()) throw new PageError("Reviewer: type your name and press Enter. It is stored with each correction.", "author");
    clearError();
    return correct();
  });
}

export function handleReviewKey(event) {
  const key = event.key.toLowerCase();
  if (!(key in NAVIGATION || key in CORRECTIONS)) return;
  event.preventDefault();
  if (key in NAVIGATION) enqueueAction(NAVIGATION[key]);
  // Auto-repeat must not decide on segments that nobody has seen.
  else if (!event.repeat || ",.".includes(key)) enqueueCorrection(key);
}

function renderTakes() {
  const labeled = takes.filter(countSegments);
  const segmentCount = takes.reduce((sum, summary) => sum + countSegments(summary), 0);
  setText("review-about", !selection.campaign ? "No campaign yet. Run a protocol, or import files under Models."
    : labeled.length ? `${labeled.filter(isConfirmed).length} of ${formatCount(labeled.length, "take")} confirmed · ${formatCount(segmentCount, "segment")}`
    : `${formatCount(takes.length, "take")}, not labeled`);
  getElement("review-label").className = takes.some(({ counts }) => !counts) ? "primary" : "";
  const list = getElement("takes");
  renderChildren(list, takes.map(({ name }) => name), () =>
    takes.map((_, index) => createElement("button", { onclick: () => enqueueAction(() => openTake(takes[index])) })));
  const currentIndex = getTakeIndex();
  takes.forEach((summary, index) => {
    list.children[index].ariaCurrent = index === currentIndex;
    renderChildren(list.children[index], summary, createTakeRow);
  });
}

function createTakeRow(summary) {
  const { name, counts, faults, label, role, conditions } = summary;
  const progress = !counts ? createElement("span.muted", "not labeled")
    : isConfirmed(summary) ? createElement("span.good", "✓ confirmed")
    : counts.doubtful ? createElement("span.warn", `? ${counts.doubtful} doubtful`)
    : createElement("span.muted", `${counts.kept} of ${countSegments(summary)} kept`);
  return [
    createElement("b", { title: name }, name), progress,
    createElement("small", [...conditions, label, role !== "take" && role].filter(Boolean).join(" · ")),
    faults.length > 0 && createElement("small.bad", { title: faults.join("; ") }, `✕ ${faults.join("; ")}`),
  ];
}

const formatReason = (reason) => (reason === "corrected" ? "by a reviewer" : reason);

function describeSegment(index) {
  const [symbol, tone] = take.doubtful[index] ? ["?", "warn"] : take.accepted[index] ? ["✓", "good"] : ["✕", "bad"];
  return [`${symbol} ${take.accepted[index] ? "Accepted" : `Rejected: ${formatReason(take.reason[index])}`}`, tone];
}

const createLine = (y, index, style) => ({ y, index, color: take.accepted[index] ? "signal" : "bad", width: 1, ...style });

function renderSegments() {
  const selected = page.segments[segmentIndex - page.firstIndex];
  renderChildren(getElement("take-name"), take?.summary ?? { name: "Segments" }, (summary) => [createSimulatedTag(summary), " ", summary.name]);
  // Accepted segments are drawn last, because an accepted outlier is what the reviewer looks for.
  const getOverlayLines = (isAccepted) => take.overlay
    .map((y, row) => createLine(y, take.overlay_indices[row], isAccepted ? { color: "overlay" } : { alpha: 0.3, isDashed: true }))
    .filter(({ index }) => take.accepted[index] === isAccepted);
  drawPlot(getElement("overlay-plot"), {
    xRange: ANGLE_RANGE_DEG, xUnit: "°",
    emptyText: !take ? "" : take.overlay ? "No contact was found in this take" : "This take is not labeled yet",
    lanes: selected ? [{
      name: take.unit, yRange: take.yRange, weights: selected.attention,
      lines: [...getOverlayLines(false), ...getOverlayLines(true), createLine(selected.segment, segmentIndex, { color: "ink", width: 2.2 })],
    }] : [],
  });
  const [text, tone] = selected ? describeSegment(segmentIndex) : ["–", "muted"];
  setText("segment-state", text);
  getElement("segment-state").className = tone;
  setText("position", selected ? `${segmentIndex + 1} of ${take.sample.length}` : "");
  const shift = selected && take.sample[segmentIndex] - take.found[segmentIndex];
  renderDescriptions(getElement("segment-facts"), selected ? [
    ["Labeler", `${formatFixed(100 * take.confidence[segmentIndex], 1)}% clean`],
    ["Centre", `${formatFixed(take.sample[segmentIndex] / take.rate_hz, 4)} s`],
    ["Moved", shift && formatCount(shift, "sample")],
    ["Decided by", take.author[segmentIndex] || "the labeler"],
    ["Whole take", `${take.summary.counts.kept} accepted`],
    ...Object.entries(take.summary.counts.reasons).map(([reason, count]) => ["", `✕ ${count} ${formatReason(reason)}`]),
  ] : []);
  renderGallery();
}

function renderGallery() {
  const gallery = getElement("segments");
  renderChildren(gallery, page.segments.length, () => page.segments.map((_, offset) => createElement("button",
    { onclick: () => enqueueAction(() => selectSegment(page.firstIndex + offset)) }, createElement("canvas"), createElement("span"))));
  page.segments.forEach(({ segment }, offset) => {
    const [index, button] = [page.firstIndex + offset, gallery.children[offset]];
    const [text, className] = describeSegment(index);
    Object.assign(button, { ariaCurrent: index === segmentIndex, title: text });
    Object.assign(button.lastChild, { textContent: text.replace("Rejected: ", ""), className });
    drawPlot(button.firstChild, { xRange: ANGLE_RANGE_DEG, hideAxes: true, lanes: [{ yRange: take.yRange, lines: [createLine(segment, index)] }] });
  });
}

for (const [key, [id, isPossible]] of Object.entries(CORRECTIONS)) {
  defineAction(id, () => isPossible() && getReviewer(), () => enqueueCorrection(key), 0);
}
defineJobAction("review-label", () => takes.length, () => callApi("label_campaign", { campaign: selection.campaign }));
defineJobAction("review-report", () => selection.campaign, () => callApi("write_report", { campaign: selection.campaign }));

addEventListener("catalog", () => {
  if (!getElement("view-review").hidden) enqueueAction(openCampaign);
});
getElement("overlay-plot").onclick = (event) =>
  enqueueAction(() => page.segments.length && selectSegment(findNearestLine(event).index));
getElement("review-campaign").onchange = ({ target: { value } }) => enqueueAction(() => {
  Object.assign(selection, { campaign: value, take: "" });
  return openCampaign();
});

// The name belongs to this tab, and is never taken from a run's operator: the reviewer may be someone else.
getElement("reviewer").value = tabStorage.get("reviewer", "");
getElement("reviewer").addEventListener("input", ({ target }) => tabStorage.set("reviewer", target.value));
getElement("reviewer").addEventListener("keydown", ({ key, target }) => {
  if (key === "Enter") target.blur();
});
