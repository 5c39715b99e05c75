// Creating and updating elements. Strings always become text nodes, never markup.

export const getElement = (id) => document.getElementById(id);

/** Create an element, as in createElement("p.muted", {title}, "text"). Falsy children other than 0 are skipped. */
export function createElement(selector, ...children) {
  const [tag, ...classNames] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classNames.filter(Boolean));
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export function setText(id, text) {
  if (getElement(id).textContent !== text) getElement(id).textContent = text;
}

export function setVisible(id, isVisible) {
  getElement(id).hidden = !isVisible;
}

const renderedKeys = new WeakMap();

/** Rebuild the children only if `data` has changed, which preserves focus and scrolling. Returns whether it did. */
export function renderChildren(element, data, buildChildren) {
  const key = JSON.stringify(data);
  if (renderedKeys.has(element) && renderedKeys.get(element) === key) return false;
  renderedKeys.set(element, key);
  element.replaceChildren(...[buildChildren(data)].flat().filter(Boolean));
  return true;
}

/** Set a select's options, each a value or [value, label]. The selection stays if it is still offered. */
export function setOptions(select, options, selected = select.value) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  renderChildren(select, pairs, () => pairs.map(([value, label]) => new Option(label, value)));
  if (select.value !== selected && pairs.some(([value]) => value === selected)) select.value = selected;
}

/** Fill a description list with the [term, description] pairs that have a description. */
export function renderDescriptions(list, pairs) {
  renderChildren(list, pairs, () => pairs.filter(([, description]) => description).map(([term, description]) =>
    createElement("div", createElement("dt", term), createElement("dd", description))));
  return list;
}

/** A table whose first row is the header. Without rows there is none. */
export function createTable([headers, ...rows]) {
  if (!headers) return null;
  const createRow = (tag, cells) => createElement("tr", cells.map((cell) => createElement(tag, cell)));
  return createElement("table",
    createElement("thead", createRow("th", headers)),
    createElement("tbody", rows.map((cells) => createRow("td", cells))));
}

export const createSimulatedTag = ({ simulated }) => simulated && createElement("span.tag", "SIMULATED");

/** The form's enabled, non-blank text fields, by name. */
export const readForm = (form) => Object.fromEntries(
  [...new FormData(form)].filter(([, value]) => value.trim?.()).map(([name, value]) => [name, value.trim()]));

/** Whether `element` uses letter and arrow keys itself, so that they are not shortcuts. */
export const consumesKeys = (element) => element.matches("select, textarea, input:not([type=checkbox], [type=file])");
