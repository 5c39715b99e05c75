// Numbers and names as text.

const MISSING = "–";

export function formatFixed(value, decimals = 0) {
  if (value == null) return MISSING;
  return value.toFixed(decimals).replace(/^-(?=[0.]*$)/, "").replace("-", "−");
}

export function formatSignificant(value, digits = 3) {
  if (value == null) return MISSING;
  const magnitude = Math.abs(value);
  if (magnitude && (magnitude < 1e-3 || magnitude >= 1e7)) return value.toExponential(digits - 1);
  return magnitude >= 10 ** digits ? formatFixed(value) : String(Number(value.toPrecision(digits))).replace("-", "−");
}

export function formatDuration(seconds) {
  if (seconds == null) return MISSING;
  const total = Math.max(Math.round(seconds), 0);
  const [hours, minutes] = [Math.floor(total / 3600), Math.floor(total / 60) % 60];
  const padDigits = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${padDigits(minutes)}` : minutes}:${padDigits(total % 60)}`;
}

export const formatBytes = (count) =>
  (count >= 1e9 ? `${formatSignificant(count / 1e9, 2)} GB` : `${formatSignificant(count / 1e6, 2)} MB`);
export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${Math.abs(count) === 1 ? "" : "s"}`;
export const formatLabel = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
export const formatDate = (isoTime) => new Date(isoTime).toLocaleString("sv").slice(0, 16);
export const formatMeasured = ({ measured, decimals, unit }) => `${formatFixed(measured, decimals)} ${unit}`;

/** `base`, or the first of base-2, base-3, ... that is not in `usedNames`. */
export function findUnusedName(base, usedNames) {
  let name = base;
  for (let number = 2; usedNames.includes(name); number++) name = `${base}-${number}`;
  return name;
}
