// Buttons and forms that change something. Each is enabled only while it would act, and is safe to press twice.

import { getElement, setText, setVisible } from "./dom.js";
import { state } from "./state.js";

// Longer than a double click, and than the time a run needs to execute a command and publish the result.
const COOLDOWN_MS = 500;

const actions = [];

/**
 * Call `execute(event)` when the button is clicked or the form is submitted. The control is disabled while
 * `isEnabled()` is false, while the console is unreachable, and from a press until `execute` and `cooldownMs` are over.
 */
export function defineAction(id, isEnabled, execute, cooldownMs = COOLDOWN_MS) {
  const element = getElement(id);
  const isForm = element.matches("form");
  let isPending = false;
  const canExecute = () => state.isConnected && !isPending && Boolean(isEnabled());
  const getButtons = () => (isForm ? [...element.elements].filter(({ type }) => type === "submit") : [element]);
  actions.push({ getButtons, canExecute });
  element.addEventListener(isForm ? "submit" : "click", async (event) => {
    if (!canExecute()) return;
    const cooldown = new Promise((resolve) => setTimeout(resolve, cooldownMs));
    isPending = true;
    clearError();
    updateActions();
    try {
      await execute(event);
      await cooldown;
    } catch (error) {
      showError(error, element.closest("form, section"));
    }
    isPending = false;
    updateActions();
  });
}

export function updateActions() {
  for (const { getButtons, canExecute } of actions) {
    const isDisabled = !canExecute();
    for (const button of getButtons()) {
      if (isDisabled && button === document.activeElement) button.blur(); // A disabled control may swallow F9.
      button.disabled = isDisabled;
    }
  }
}

/** Mark the control named `field` within `scope` as invalid. Returns it, if it exists. */
export function markInvalidField(scope, field) {
  const control = field && scope?.querySelector(`[name="${CSS.escape(field)}"]:enabled`);
  if (control) control.ariaInvalid = "true";
  return control;
}

export function clearInvalidFields(scope) {
  for (const control of scope.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
}

export function showError({ message, field }, scope) {
  setText("notice-text", message);
  setVisible("notice", true);
  const control = markInvalidField(scope, field);
  if (control) control.focus();
}

export const clearError = () => setVisible("notice", false);

addEventListener("input", ({ target }) => {
  target.ariaInvalid = null;
  updateActions();
});
addEventListener("submit", (event) => event.preventDefault());
addEventListener("unhandledrejection", ({ reason }) => showError(reason));
addEventListener("click", (event) => {
  // The second click of a double click must not reach whichever button has meanwhile appeared under the pointer.
  if (event.detail > 1 && event.target.closest("button:not([data-repeatable])")) {
    event.preventDefault();
    event.stopPropagation();
  }
}, true);
getElement("dismiss").onclick = clearError;
