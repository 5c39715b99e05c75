// Line plots on a canvas. Each draw replaces the whole description, so no data accumulates.

import { formatSignificant } from "./format.js";

const SMOOTHING_WINDOW_MS = 3500;

const rootStyle = getComputedStyle(document.documentElement);
const getColor = (name) => rootStyle.getPropertyValue(`--${name}`);

const descriptions = new WeakMap();
const recentRanges = new WeakMap();
const resizeObserver = new ResizeObserver((entries) => entries.forEach(({ target }) => paintCanvas(target)));

/**
 * Draw lanes that share an x axis: {xRange, xUnit?, isTime?, lanes, bands?, hideAxes?, emptyText?, smoothingKey?}.
 * A lane is {name, lines, yRange?, minSpan?, includeZero?, weights?}, and a line is
 * {y, x?, color, width?, alpha?, isDashed?, isFilled?}. A line without x spans xRange evenly, and null breaks it.
 * `smoothingKey` names a live signal whose y range is smoothed over time.
 */
export function drawPlot(canvas, description) {
  const isObserved = descriptions.has(canvas);
  descriptions.set(canvas, description);
  if (isObserved) paintCanvas(canvas);
  else resizeObserver.observe(canvas); // This paints it before the next frame.
}

function paintCanvas(canvas) {
  const { xRange, xUnit = "", isTime, lanes, bands = [], hideAxes, emptyText, smoothingKey } = descriptions.get(canvas);
  const { clientWidth: width, clientHeight: height } = canvas;
  if (!width) return;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const context = canvas.getContext("2d");
  const em = parseFloat(rootStyle.fontSize) * 0.78;
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { font: `${em}px ${rootStyle.fontFamily}`, textBaseline: "middle", lineJoin: "bevel" });
  if (!lanes.length) return drawText(context, emptyText ?? "", width / 2, height / 2, "center");

  const [left, right, bottomMargin] = hideAxes ? [0, width, 0] : [3.6 * em, width - 1.4 * em, 1.7 * em];
  const toX = createScale(xRange, left, right);
  const [divisor, suffix] = isTime ? selectTimeUnit(xRange[1] - xRange[0]) : [1, xUnit];
  const xTicks = hideAxes ? [] : computeTicks(xRange[0] / divisor, xRange[1] / divisor, (right - left) / (7 * em));
  for (const tick of xTicks) {
    const label = formatSignificant(tick, 5) + (tick === xTicks.at(-1) ? suffix : "");
    const center = Math.min(toX(tick * divisor), width - context.measureText(label).width / 2);
    drawText(context, label, center, height - 0.6 * em, "center");
  }
  lanes.forEach((lane, index) => {
    const laneHeight = (height - bottomMargin) / lanes.length;
    const top = index * laneHeight + (hideAxes ? 0 : lane.name ? 1.9 * em : 0.6 * em);
    const bottom = (index + 1) * laneHeight;
    const dataRange = lane.yRange ?? computeRange([...lane.lines, { y: lane.includeZero ? [0] : [] }], lane.minSpan);
    if (lane.includeZero && lane.lines.every(({ y }) => y.every((value) => value >= 0))) dataRange[0] = 0;
    const yRange = smoothingKey ? smoothRange(canvas, smoothingKey, dataRange) : dataRange;
    const toY = createScale(yRange, bottom, top);
    const box = [left, top, right - left, bottom - top];
    Object.assign(lane, { box, toY });
    context.fillStyle = getColor("band");
    for (const [start, end] of bands) context.fillRect(toX(start), top, toX(end) - toX(start), bottom - top);
    if (lane.weights) drawWeights(context, lane.weights, box);
    if (lane.name) drawText(context, lane.name, left, top - 0.75 * em, "left", "ink");
    for (const tick of xTicks) drawGridLine(context, Math.round(toX(tick * divisor)), top, 1, bottom - top);
    for (const tick of hideAxes ? [] : computeTicks(...yRange, (bottom - top) / (2.2 * em))) {
      drawGridLine(context, left, Math.round(toY(tick)), right - left, 1);
      drawText(context, formatSignificant(tick, 4), left - 0.5 * em, toY(tick), "right");
    }
    for (const line of lane.lines) drawLine(context, line, box, toX, toY);
  });
}

/** The median of the signal's recent ranges, so that one spike does not rescale the axis. */
function smoothRange(canvas, key, range) {
  const timeMs = performance.now();
  const earlier = (recentRanges.get(canvas) ?? []).filter((entry) => entry.key === key && timeMs - entry.timeMs < SMOOTHING_WINDOW_MS);
  const entries = [...earlier, { key, timeMs, range }];
  recentRanges.set(canvas, entries);
  return [0, 1].map((end) => entries.map((entry) => entry.range[end]).sort((a, b) => a - b)[earlier.length >> 1]);
}

/** The line of a one-lane plot that passes nearest to a click. */
export function findNearestLine({ target, offsetX, offsetY }) {
  const [{ lines, toY, box: [left, , width] }] = descriptions.get(target).lanes;
  const distances = lines.map(({ y }) =>
    Math.min(...y.map((value, index) => Math.hypot(left + (width * index) / (y.length - 1) - offsetX, toY(value) - offsetY))));
  return lines[distances.indexOf(Math.min(...distances))];
}

function drawLine(context, line, box, toX, toY) {
  const [left, top, width, height] = box;
  const getX = (index) => (line.x ? toX(line.x[index]) : left + (width * index) / (line.y.length - 1));
  const path = new Path2D();
  line.y.forEach((value, index) => {
    if (value != null) path[line.y[index - 1] == null ? "moveTo" : "lineTo"](getX(index), toY(value));
  });
  context.save();
  context.beginPath();
  context.rect(...box);
  context.clip();
  context.strokeStyle = context.fillStyle = getColor(line.color);
  Object.assign(context, { lineWidth: line.width ?? 1.5, globalAlpha: line.alpha ?? 1 });
  context.setLineDash(line.isDashed ? [6, 4] : []);
  context.stroke(path);
  if (line.isFilled) {
    path.lineTo(getX(line.y.length - 1), top + height);
    path.lineTo(getX(0), top + height);
    context.globalAlpha = 0.12;
    context.fill(path);
  }
  context.restore();
}

/** Draw weights along x as background opacity, with a bar profile at the bottom. */
function drawWeights(context, weights, [left, top, width, height]) {
  const [maxWeight, step] = [Math.max(...weights) || 1, width / weights.length];
  context.fillStyle = getColor("attention");
  weights.forEach((weight, index) => {
    const [start, end] = [Math.round(left + index * step), Math.round(left + (index + 1) * step)];
    context.globalAlpha = (0.2 * weight) / maxWeight;
    context.fillRect(start, top, end - start, height);
    context.globalAlpha = 0.75;
    context.fillRect(start, top + height, end - start, (-0.09 * height * weight) / maxWeight);
  });
  context.globalAlpha = 1;
}

function drawText(context, text, x, y, textAlign, color = "muted") {
  Object.assign(context, { textAlign, fillStyle: getColor(color) }).fillText(text, x, y);
}

function drawGridLine(context, ...box) {
  Object.assign(context, { fillStyle: getColor("grid") }).fillRect(...box);
}

const createScale = ([low, high], start, end) => (value) => start + ((value - low) / (high - low || 1)) * (end - start);
const selectTimeUnit = (spanSeconds) => (spanSeconds > 10800 ? [3600, " h"] : spanSeconds > 240 ? [60, " min"] : [1, " s"]);

/** The range of `lines`, at least `minSpan` wide, and widened to round numbers so that a live axis seldom changes. */
export function computeRange(lines, minSpan = 0) {
  let [low, high] = [Infinity, -Infinity];
  for (const { y } of lines) {
    for (const value of y) if (value != null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  if (low > high) return [0, 1];
  const margin = Math.max((minSpan - high + low) / 2, (high - low) * 0.04) || 1;
  const step = roundStep((high - low + 2 * margin) / 8);
  return [Math.floor((low - margin) / step) * step, Math.ceil((high + margin) / step) * step];
}

function roundStep(minStep) {
  const power = 10 ** Math.floor(Math.log10(minStep));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= minStep);
}

function computeTicks(low, high, maxCount) {
  const step = roundStep((high - low || 1) / Math.max(maxCount, 3));
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, index) => (first + index) * step);
}
