// The Live view: each model's estimate, the contact, the scope, the spectrum and the trends.

import { createElement, getElement, renderChildren, setOptions, setText, setVisible } from "./dom.js";
import { formatFixed, formatLabel, formatSignificant } from "./format.js";
import { drawPlot } from "./plot.js";
import { renderSignalList } from "./run.js";

// The two selects own their values. A response never sets them, because it may predate the operator's choice.
export const getLiveSelection = () => ({ channel: getElement("channel").value, span_s: Number(getElement("span").value) });

export function renderLive({ run, live: { scope, trends } }) {
  const readouts = run?.readouts ?? [];
  const forceReadouts = readouts.filter(({ task }) => task === "force");
  const otherReadouts = readouts.filter(({ task }) => task !== "force");
  const load = run?.signals.find(({ name }) => name === "load");
  renderChildren(getElement("forces"), forceReadouts.length ? forceReadouts : [load, run?.outcome], () =>
    (forceReadouts.length ? forceReadouts.map(createForceReadout) : createMeasuredLoad(load, run)));
  renderChildren(getElement("others"), otherReadouts, () => otherReadouts.map(createOtherReadout));
  renderSignalList(getElement("live-signals"), run?.signals.filter(({ primary }) => !primary) ?? []);
  const emptyText = run && !run.outcome ? "No signal" : "No run in progress";
  drawContact(scope?.contact, scope ? "No contact: the tire is not rolling on the drum" : emptyText);
  drawScope(scope, emptyText);
  drawTrends(trends, run?.signals ?? [], emptyText);
}

function createDigits(value, decimals, unit = "") {
  return value == null
    ? createElement("div.digits.blank", "---", createElement("small", unit))
    : createElement("div.digits", formatFixed(value, decimals), createElement("small", unit));
}

function createMeasuredLoad(load, run) {
  const hint = "For an estimate from the tire’s own signal, tick a force model before starting the run.";
  return createElement("section.readout",
    createElement("h2", "Measured load"),
    createElement(load?.stale || run?.outcome ? "div.stale" : "div", createDigits(load?.measured, Math.max(load?.decimals - 1, 0), load?.unit)),
    createElement("p.muted", run?.outcome ? "The run has ended." : hint));
}

function createForceReadout({ model, remark, is_current, is_ok, force, low, high, measured, unit, decimals }) {
  const wholeDecimals = Math.max(decimals - 1, 0);
  return createElement("section.readout",
    createElement("h2", "Force from the tire’s signal", createElement("span", model)),
    createElement(is_current ? "div.pair" : "div.pair.stale",
      createDigits(force, wholeDecimals, unit),
      createElement("div.reference-load", createElement("h3", "Measured at that contact"), createDigits(measured, wholeDecimals, unit))),
    createElement("div.row.status",
      is_current && createElement("span.interval", `${formatFixed(low, decimals)} to ${formatFixed(high, decimals)} ${unit}`),
      createElement(is_ok ? "span.good" : "span.warn", `${is_ok ? "✓" : "▲"} ${remark}`)),
    createIntervalBar(is_current ? { force, low, high, measured } : {}, unit, 10 ** (2 - decimals)));
}

/** The interval as a bar, on a scale that is centred on the measured load and spans at least ±`minHalfSpan`. */
function createIntervalBar({ force, low, high, measured }, unit, minHalfSpan) {
  const center = measured ?? force;
  const halfSpans = [1, 2.5, 10, 100].map((factor) => factor * minHalfSpan);
  const halfSpan = halfSpans.find((span) => span >= Math.max(center - low, high - center)) ?? minHalfSpan;
  const toPercent = (value) => `${Math.min(Math.max(50 + (50 * (value - center)) / halfSpan, 0), 100)}%`;
  const [bar, marker] = [createElement("i"), createElement("b", { hidden: measured == null })];
  if (center != null) Object.assign(bar.style, { left: toPercent(low), right: `calc(100% - ${toPercent(high)})` });
  marker.style.left = "50%";
  const spanText = `${formatSignificant(halfSpan)} ${unit}`;
  const labels = [`−${spanText}`, "interval against the measured load", `+${spanText}`];
  return createElement("div",
    createElement("div.scale", bar, marker), createElement("div.scale-labels", labels.map((text) => createElement("span", text))));
}

function createOtherReadout({ model, task, remark, is_current, values }) {
  return createElement("section",
    createElement("h2", task, createElement("span", model)),
    values.map(([value, detail]) => createElement(is_current ? "div.pair" : "div.pair.stale",
      createElement("strong", value), createElement("span.muted", detail))),
    remark && createElement("p.warn", `▲ ${remark}`));
}

function drawContact(contact, emptyText) {
  drawPlot(getElement("contact-plot"), {
    xRange: [-45, 45], xUnit: "°", emptyText, smoothingKey: "contact",
    lanes: contact ? [{
      name: contact.fault ? `${contact.unit}   ▲ ${contact.fault}` : contact.unit,
      lines: [
        { y: contact.typical, color: "reference", isDashed: true },
        { y: contact.latest, color: contact.fault ? "warn" : "signal", width: 2 },
      ],
    }] : [],
  });
}

function drawScope(scope, emptyText) {
  const select = getElement("channel");
  if (scope) setOptions(select, scope.channels, scope.channels.includes(select.value) ? select.value : scope.channel);
  setVisible("channel", scope);
  setText("spectrum-channel", scope?.channel ?? "");
  const createLanes = (name, line, minSpan) => (scope ? [{ name, minSpan, lines: [{ color: "signal", width: 1, ...line }] }] : []);
  const common = { emptyText, smoothingKey: scope?.channel };
  drawPlot(getElement("scope-plot"), {
    ...common, xRange: [-scope?.span_s, 0], xUnit: " s", lanes: createLanes(scope?.unit, { y: scope?.waveform }),
  });
  drawPlot(getElement("spectrum-plot"), {
    ...common, xRange: [0, scope?.rate_hz / 2000], xUnit: " kHz",
    lanes: createLanes(`dB re 1 ${scope?.unit}`, { y: scope?.spectrum, isFilled: true }, 60),
  });
}

function drawTrends(trends, signals, emptyText) {
  const select = getElement("trend-signal");
  const further = signals.filter(({ primary }) => !primary).map(({ name }) => [name, formatLabel(name)]);
  setOptions(select, [["", "Load, pressure, speed"], ...further]);
  const { time_s: x = [], signals: values, estimate } = trends ?? {};
  const lanes = signals.filter(({ name, primary }) => (select.value ? name === select.value : primary)).map(({ name, unit, decimals }) => {
    const hasEstimate = name === "load" && estimate?.some((value) => value != null);
    return {
      name: `${formatLabel(name)}, ${unit}${hasEstimate ? ", and its estimate in blue" : ""}`, minSpan: 200 / 10 ** decimals,
      lines: [{ x, y: values?.[name] ?? [], color: "reference" }, ...(hasEstimate ? [{ x, y: estimate, color: "signal" }] : [])],
    };
  });
  drawPlot(getElement("trend-plot"), { xRange: [x[0], Math.max(x.at(-1), x[0] + 10)], isTime: true, emptyText, lanes: x.length ? lanes : [] });
}
