/** The form of `lab.interact`. Python defines its fields, checks their values and runs the task. */

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} label
 * @property {"select" | "number" | "literal" | "checkbox"} kind
 * @property {string[]} [options]
 * @property {string} [placeholder]
 *
 * @typedef {object} State
 * @property {Field[]} fields
 * @property {Record<string, string | boolean>} values
 * @property {string} status
 * @property {string} error
 * @property {boolean} running
 *
 * @typedef {object} Model
 * @property {<K extends keyof State>(name: K) => State[K]} get
 * @property {(event: string, callback: () => void) => void} on
 * @property {(message: object) => void} send
 */

/** Changes that are closer together than this start one run. */
const DEBOUNCE_MS = 300;

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Record<string, string>} properties
 * @param {(Node | string)[]} children
 */
function createElement(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children);
  return element;
}

/**
 * @param {Field} field
 * @param {string | boolean} value
 * @returns {HTMLInputElement | HTMLSelectElement}
 */
function createControl({ name, kind, options = [], placeholder = "" }, value) {
  if (kind === "select") {
    const items = options.map((text) => new Option(text, text, false, text === value));
    return createElement("select", { name }, ...items);
  }
  const input = document.createElement("input");
  if (kind === "checkbox") {
    return Object.assign(input, { name, type: "checkbox", checked: value === true });
  }
  // A number input would report text that it cannot parse as empty, which is a valid value.
  input.inputMode = kind === "number" ? "decimal" : "text";
  input.autocomplete = "off";
  return Object.assign(input, { name, placeholder, value: String(value), spellcheck: false });
}

/** @param {{model: Model, el: HTMLElement}} context */
function render({ model, el }) {
  const fields = createElement("div", { className: "lab-controls-fields" });
  const runButton = createElement("button", { type: "submit" }, "Run");
  const stopButton = createElement("button", { type: "button" }, "Stop");
  const status = createElement("span", { role: "status" });
  const error = createElement("div", { role: "alert", className: "lab-controls-error" });
  const actions = createElement("div", { className: "lab-controls-actions" });
  actions.append(runButton, stopButton, status);
  const form = createElement("form", { className: "lab-controls" }, fields, actions, error);

  /** @type {Record<string, string | boolean>} */
  const values = { ...model.get("values") };
  let timer = 0;
  let sentValues = JSON.stringify(values);

  /** @param {"run" | "change" | "stop"} action */
  function sendAction(action) {
    clearTimeout(timer);
    // A field reports a change when it loses the focus, even if Enter has already sent it.
    if (action === "change" && JSON.stringify(values) === sentValues) return;
    sentValues = JSON.stringify(values);
    model.send({ action, values });
  }

  function drawFields() {
    const focusedName = fields.querySelector(":focus")?.getAttribute("name");
    fields.replaceChildren();
    for (const field of model.get("fields")) {
      const control = createControl(field, values[field.name] ?? "");
      control.addEventListener("input", () => {
        const isCheckbox = control instanceof HTMLInputElement && field.kind === "checkbox";
        values[field.name] = isCheckbox ? control.checked : control.value;
      });
      const label = createElement("span", {}, field.label);
      const className = `lab-controls-${field.kind}`;
      fields.append(createElement("label", { className }, label, control));
      if (field.name === focusedName) control.focus();
    }
    // Otherwise JupyterLab takes Enter, arrow keys and letters as commands for the notebook. Its
    // selectors match the focused element itself, so the attribute has no effect on an ancestor.
    for (const control of form.elements) control.setAttribute("data-lm-suppress-shortcuts", "true");
  }

  function drawState() {
    status.textContent = model.get("status");
    error.textContent = model.get("error");
    stopButton.disabled = !model.get("running");
  }

  form.addEventListener("change", () => {
    clearTimeout(timer);
    timer = window.setTimeout(() => sendAction("change"), DEBOUNCE_MS);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    sendAction("run");
  });
  // JupyterLab cancels the event by which Enter in a field would submit the form.
  fields.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.target instanceof HTMLInputElement)) return;
    event.preventDefault();
    sendAction("run");
  });
  stopButton.addEventListener("click", () => sendAction("stop"));
  model.on("change:fields", drawFields);
  model.on("change:status change:error change:running", drawState);
  drawFields();
  drawState();
  el.append(form);
  return () => clearTimeout(timer);
}

export default { render };
