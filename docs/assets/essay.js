// The home page: each section's controls select a recording, and its player shows it.
// tools/site/essay/ generates the markup and the recordings' JSON.

import { createLoadAlert, fetchJson, loadPlayer } from "./replay-loader.js";

/**
 * @typedef {object} Recording
 * @property {import("../../lab/rendering/replay/player.js").ReplayData} replay
 * @property {boolean} is_false_success
 * @property {string} state
 * @property {string} result_html
 * @property {string} source
 * @property {string} command
 */
/** @typedef {import("../../lab/rendering/replay/player.js").ReplayPlayer} Player */

// A section is active once its heading is above this fraction of the viewport's height.
const ACTIVATION_LINE = 0.45;

/** @type {Map<string, Promise<Recording>>} */
const recordingsByUrl = new Map();

/** @param {string} url */
function fetchRecording(url) {
  const recording = recordingsByUrl.get(url) ?? fetchJson(url);
  recordingsByUrl.set(url, recording);
  recording.catch(() => recordingsByUrl.delete(url));
  return recording;
}

/** One section's form and figure. */
class Experiment {
  /** @type {Player | undefined} */
  player;
  /** The name of the recording that is shown or loading. */
  requestedName = "";
  requestCount = 0;

  /** @param {HTMLElement} element */
  constructor(element) {
    this.element = element;
    this.id = element.dataset.section ?? "";
    this.form = /** @type {HTMLFormElement} */ (element.querySelector("form"));
    this.figure = /** @type {HTMLElement} */ (element.querySelector(".lab-figure"));
    this.inputs = [...this.form.querySelectorAll("input")];
  }

  /** The name of the recording that the controls select. */
  get name() {
    return [...new FormData(this.form).values()].join("-");
  }

  /**
   * Set the controls. If they cannot select `name`, leave them unchanged and return false.
   * @param {string} name
   */
  select(name) {
    const previousName = this.name;
    this.#setInputs(name);
    const isSelected = this.name === name;
    if (!isSelected) this.#setInputs(previousName);
    return isSelected;
  }

  /** @param {string} name */
  #setInputs(name) {
    const fieldNames = [...new Set(this.inputs.map((input) => input.name))];
    const values = name.split("-");
    for (const input of this.inputs) {
      const value = values[fieldNames.indexOf(input.name)] ?? "";
      if (input.type === "radio") input.checked = input.value === value;
      else if (input.type === "range") input.value = value;
    }
  }

  /** Show the selected recording. If the selection changes meanwhile, drop the response. */
  async load() {
    const { name } = this;
    if (name === this.requestedName) return;
    this.requestedName = name;
    const requestNumber = ++this.requestCount;
    this.#showSelection();
    this.form.querySelector(".lab-load-alert")?.remove();
    this.element.dataset.state = "loading";
    const url = `${this.element.dataset.directory}/${name}.json`;
    const loaded = await Promise.all([loadPlayer(), fetchRecording(url)]).catch(() => undefined);
    if (requestNumber !== this.requestCount) return;
    this.element.dataset.state = loaded ? "loaded" : "failed";
    if (loaded) {
      this.#showReplay(loaded[0], loaded[1]);
      this.#showResult(name, loaded[1]);
    } else {
      this.requestedName = "";
      this.form.querySelector(".lab-status")?.replaceChildren();
      this.form.append(createLoadAlert(() => this.load()));
    }
  }

  #showSelection() {
    const slider = this.inputs.find((input) => input.type === "range");
    if (slider) this.form.querySelector(".lab-deadline-value")?.replaceChildren(slider.value);
    if (this.id !== "playground") return;
    for (const cell of document.querySelectorAll(".lab-map a")) {
      const isSelected = cell.getAttribute("href") === formatUrl(this.id, this.name);
      cell.ariaCurrent = isSelected ? "true" : null;
    }
  }

  /**
   * @param {import("./replay-loader.js").PlayerModule} playerModule
   * @param {Recording} recording
   */
  #showReplay({ mountReplay }, { replay }) {
    const { stepKind } = this.element.dataset;
    const index = replay.runs[0]?.steps.findIndex(({ kind }) => kind === stepKind) ?? -1;
    const step = index < 0 ? "end" : index;
    if (this.player) {
      this.player.load(replay, { step });
      return;
    }
    const container = document.createElement("div");
    container.className = "lab-player";
    this.figure.append(container);
    this.player = mountReplay(container, replay, { step });
  }

  /**
   * @param {string} name
   * @param {Recording} recording
   */
  #showResult(name, recording) {
    const status = this.form.querySelector(".lab-status");
    // The site's build generates and escapes this HTML. No reader's text is in it.
    if (status) status.innerHTML = recording.result_html;
    const mark = this.form.querySelector(`[data-name="${name}"]`);
    if (mark) {
      mark.classList.toggle("lab-false-success", recording.is_false_success);
      mark.textContent = recording.state.charAt(0);
    }
    if (this.id !== "playground") return;
    document.querySelector(".lab-command")?.replaceChildren(recording.command);
    const sourceUrl = `data:text/x-python;charset=utf-8,${encodeURIComponent(recording.source)}`;
    document.querySelector(".lab-download")?.setAttribute("href", sourceUrl);
  }
}

/** @type {NodeListOf<HTMLElement>} */
const elements = document.querySelectorAll(".lab-experiment");
const experiments = [...elements].map((element) => new Experiment(element));

/**
 * @param {string} id
 * @param {string} name
 */
function formatUrl(id, name) {
  return `?${id}=${name}#${id}`;
}

/** Return every section's selection. A URL has only the one that changed last. */
function getSelections() {
  return Object.fromEntries(experiments.map(({ id, name }) => [id, name]));
}

/** @param {Experiment} experiment */
function pushSelection({ id, name }) {
  const url = formatUrl(id, name);
  if (url !== location.search + location.hash) history.pushState(getSelections(), "", url);
}

/** Apply the current history entry, and return the experiment that its URL names, if any. */
function restoreSelections() {
  const parameters = new URLSearchParams(location.search);
  for (const experiment of experiments) {
    const name = parameters.get(experiment.id) ?? history.state?.[experiment.id];
    experiment.form.querySelector(".lab-unknown-name")?.remove();
    if (name && !experiment.select(name)) {
      const alert = document.createElement("p");
      alert.className = "lab-unknown-name";
      alert.role = "alert";
      alert.textContent = `No recording here is named “${name}”. This is ${experiment.name}.`;
      experiment.form.prepend(alert);
    }
    if (experiment.element.dataset.state) experiment.load();
  }
  history.replaceState(getSelections(), "");
  return experiments.find(({ id }) => parameters.has(id));
}

/**
 * On a wide screen, only the active experiment's figure is visible.
 * @param {Experiment} active
 */
function activateExperiment(active) {
  for (const experiment of experiments) {
    experiment.element.classList.toggle("lab-active", experiment === active);
    if (experiment !== active) experiment.player?.pause();
  }
  if (!active.element.dataset.state) active.load();
}

/** @type {Experiment | undefined} */
let scrolledExperiment;

function activateScrolledExperiment() {
  const line = innerHeight * ACTIVATION_LINE;
  const experiment = experiments.findLast(({ id }, index) => {
    const top = document.getElementById(id)?.getBoundingClientRect().top ?? Infinity;
    return index === 0 || top < line;
  });
  if (!experiment || experiment === scrolledExperiment) return;
  scrolledExperiment = experiment;
  activateExperiment(experiment);
}

/**
 * Follow a link to a recording without reloading the page.
 * @param {MouseEvent} event
 */
function openRecordingLink(event) {
  const link = event.target instanceof Element && event.target.closest("a[href^='?']");
  const hasModifier = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (!link || hasModifier) return;
  const parameters = new URL(link.getAttribute("href") ?? "", location.href).searchParams;
  const experiment = experiments.find(({ id }) => parameters.has(id));
  if (!experiment?.select(parameters.get(experiment.id) ?? "")) return;
  event.preventDefault();
  pushSelection(experiment);
  experiment.load();
  activateExperiment(experiment);
  // Beside the text, the figure is already in view. In one column, it is below the result.
  if (getComputedStyle(experiment.figure).position !== "sticky") {
    experiment.form.querySelector(".lab-status")?.scrollIntoView();
  }
}

const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting) continue;
      observer.unobserve(target);
      experiments.find(({ element }) => element === target)?.load();
    }
  },
  { rootMargin: "600px 0px" },
);

for (const experiment of experiments) {
  const { element, form } = experiment;
  observer.observe(element);
  element.addEventListener("focusin", () => activateExperiment(experiment));
  // A drag fires `input` at each position, and `change` once at its end.
  form.addEventListener("input", () => {
    form.querySelector(".lab-unknown-name")?.remove();
    experiment.load();
    activateExperiment(experiment);
  });
  form.addEventListener("change", () => pushSelection(experiment));
  form.addEventListener("submit", (event) => event.preventDefault());
}
document.addEventListener("click", openRecordingLink);
addEventListener("popstate", restoreSelections);
addEventListener("scroll", activateScrolledExperiment, { passive: true });

const linkedExperiment = restoreSelections();
if (linkedExperiment && !location.hash) {
  document.getElementById(linkedExperiment.id)?.scrollIntoView();
}
activateScrolledExperiment();
