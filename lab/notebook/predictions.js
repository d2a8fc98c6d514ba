/**
 * Questions, their answers and their folded explanations, for JupyterLab and the site.
 *
 * Python decides which option is correct. This module keeps the reader's picks in localStorage.
 *
 * @typedef {{key: string, text: string, options: string[], group: string, groupSize: number}} Question
 * @typedef {{index: number | null, text: string}} Answer
 * @typedef {{pick?: number, isSkipped?: boolean, answer?: Answer}} Progress
 *   A pick is locked once `answer` is stored with it.
 * @typedef {{size: number, finishers: Map<string, () => void>}} Group
 *   By question key, the function that scores or skips it when the reader unfolds the explanation.
 */

const STORAGE_PREFIX = "celery-lab:";
const REVEAL_KEY = "reveal-all";
const CHANGE_EVENT = "celery-lab:progress";
const GROUPS = Symbol.for("celery-lab:groups");
const GROUP_CLASS_PREFIX = "lab-for-";
const CONTROL_SELECTOR = ".lab-prediction, .lab-reveal-switch, .lab-explanation > summary";
const CONTROL_KEYS = ["ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight", "Enter", " "];

/** @param {string} key */
function readItem(key) {
  return JSON.parse(localStorage.getItem(STORAGE_PREFIX + key) ?? "null");
}

/** @param {string} key @param {Progress | boolean} value */
function writeItem(key, value) {
  localStorage.setItem(STORAGE_PREFIX + key, JSON.stringify(value));
  dispatchEvent(new Event(CHANGE_EVENT));
}

/** @param {string} key @returns {Progress} */
function readProgress(key) {
  return readItem(key) ?? {};
}

/** @param {Progress} progress */
function isFinished(progress) {
  return Boolean(progress.isSkipped || progress.answer);
}

/**
 * Call `listener` now, and after each change in this tab or another.
 * @param {() => void} listener @param {AbortSignal} [signal]
 */
function subscribe(listener, signal) {
  for (const type of [CHANGE_EVENT, "storage"]) addEventListener(type, listener, { signal });
  listener();
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, unknown>} properties
 * @param {(Node | string)[]} children
 */
function createElement(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children);
  return element;
}

/** @param {boolean} isCorrect */
function createMark(isCorrect) {
  const className = `lab-mark ${isCorrect ? "lab-correct" : "lab-incorrect"}`;
  return createElement("span", { className, ariaHidden: "true" }, isCorrect ? "✓" : "✗");
}

/** @param {Question} question @param {number | undefined} pick @param {Answer} answer */
function createFeedback(question, pick, answer) {
  if (pick === undefined || answer.index === null) return [];
  const isCorrect = pick === answer.index;
  const text = isCorrect ? "You predicted it." : `You chose “${question.options[pick]}”.`;
  return [createElement("span", { className: "lab-feedback" }, createMark(isCorrect), text)];
}

/**
 * Return the page's groups by name. The first call starts to manage the page's explanations.
 * anywidget loads a copy of this module for each widget, so the state is a global.
 * @returns {Map<string, Group>}
 */
function getGroups() {
  if (Reflect.has(globalThis, GROUPS)) return Reflect.get(globalThis, GROUPS);
  /** @type {Map<string, Group>} */
  const groups = new Map();
  Reflect.set(globalThis, GROUPS, groups);
  const folds = /** @type {HTMLCollectionOf<HTMLDetailsElement>} */ (
    document.getElementsByClassName("lab-explanation")
  );
  /** The state that was last applied. The reader's own toggle holds until that state changes. */
  const appliedStates = new WeakMap();

  /** @param {Element} fold */
  function findGroup(fold) {
    const className = [...fold.classList].find((name) => name.startsWith(GROUP_CLASS_PREFIX));
    return groups.get(className?.slice(GROUP_CLASS_PREFIX.length) ?? "");
  }

  /** @param {HTMLDetailsElement} fold */
  function updateFold(fold) {
    const group = findGroup(fold);
    const keys = [...(group?.finishers.keys() ?? [])];
    const finishedCount = keys.map(readProgress).filter(isFinished).length;
    const isOpen = Boolean(readItem(REVEAL_KEY)) || finishedCount >= (group?.size ?? 1);
    if (isOpen !== (appliedStates.get(fold) ?? false)) fold.open = isOpen;
    appliedStates.set(fold, isOpen);
  }

  subscribe(() => [...folds].forEach(updateFold));
  // JupyterLab renders a Markdown cell when it is opened, scrolled to or run.
  new MutationObserver(() => {
    [...folds].filter((fold) => !appliedStates.has(fold)).forEach(updateFold);
  }).observe(document.body, { childList: true, subtree: true });

  document.addEventListener("click", (event) => {
    const summary = /** @type {Element} */ (event.target).closest(".lab-explanation > summary");
    const fold = /** @type {HTMLDetailsElement | undefined} */ (summary?.parentElement);
    if (!fold || fold.open) return;
    event.preventDefault(); // The default action would toggle it closed again.
    fold.open = true;
    for (const finish of findGroup(fold)?.finishers.values() ?? []) finish();
  });

  // JupyterLab binds these keys to move between cells. It still gets Shift+Enter and the others.
  addEventListener(
    "keydown",
    (event) => {
      const hasModifier = event.shiftKey || event.ctrlKey || event.metaKey || event.altKey;
      const isControl =
        event.target instanceof Element &&
        event.target.matches("input, button, summary") &&
        event.target.closest(CONTROL_SELECTOR);
      if (isControl && !hasModifier && CONTROL_KEYS.includes(event.key)) event.stopPropagation();
    },
    { capture: true },
  );
  return groups;
}

/**
 * Append the switch that reveals every answer and explanation to `element`.
 * @param {Element} element @param {AbortSignal} [signal]
 */
export function mountRevealSwitch(element, signal) {
  const input = createElement("input", { type: "checkbox", role: "switch" });
  input.onchange = () => writeItem(REVEAL_KEY, input.checked);
  subscribe(() => {
    input.checked = Boolean(readItem(REVEAL_KEY));
  }, signal);
  element.append(
    createElement("label", { className: "lab-reveal-switch" }, input, "Reveal all answers"),
  );
}

/**
 * Replace the content of `element` with `question`.
 * @param {Element} element @param {Question} question
 * @param {{answer?: Answer | null, signal?: AbortSignal}} options
 *   With an `answer`, the reader can check a pick at once.
 */
export function mountQuestion(element, question, { answer = null, signal }) {
  const { key } = question;
  let isRunning = false;
  // One question can have two views, and each needs a radio group of its own.
  const name = `lab-${Math.random()}`;
  const choices = question.options.map((option, index) => {
    const input = createElement("input", { type: "radio", name });
    input.onchange = () => writeItem(key, { pick: index });
    const mark = createElement("span", {});
    const label = createElement("label", {}, input, createElement("span", {}, option), mark);
    return { input, mark, label };
  });
  const status = createElement("p", { role: "status" });
  const checkButton = createElement("button", { type: "button", onclick: finish }, "Check");
  const skipButton = createElement("button", { type: "button" }, "Skip");
  skipButton.onclick = () => writeItem(key, { isSkipped: true });
  const resetButton = createElement("button", { type: "button" }, "Try again");
  resetButton.onclick = () => {
    writeItem(key, {});
    choices[0]?.input.focus();
  };
  const fieldset = createElement(
    "fieldset",
    { tabIndex: -1 },
    createElement("legend", {}, createElement("strong", {}, "Predict:"), ` ${question.text}`),
    ...choices.map((choice) => choice.label),
    createElement(
      "div",
      { className: "lab-controls" },
      checkButton,
      skipButton,
      resetButton,
      status,
    ),
  );

  function finish() {
    const { pick } = readProgress(key);
    if (pick === undefined) writeItem(key, { isSkipped: true });
    else if (answer) writeItem(key, { pick, answer });
  }

  /** @param {Progress} progress @param {Answer | null | undefined} visibleAnswer */
  function createStatus({ pick, isSkipped, answer: storedAnswer }, visibleAnswer) {
    if (visibleAnswer) {
      const feedback = storedAnswer ? createFeedback(question, pick, visibleAnswer) : [];
      return [...feedback, ` ${visibleAnswer.text}`];
    }
    if (isSkipped) return ["Skipped."];
    if (isRunning) return [pick === undefined ? "Running." : "Locked for the run."];
    if (pick === undefined || answer) return [];
    // A new kernel does not know the question until its cell has run.
    const isDisconnected = element.closest(".jupyter-widgets-disconnected, .lab-fallback");
    return [`Now run ${isDisconnected ? "this cell again, then " : ""}the experiment below.`];
  }

  function update() {
    const progress = readProgress(key);
    const focusedElement = document.activeElement;
    const isRevealed = progress.isSkipped || readItem(REVEAL_KEY);
    const visibleAnswer = progress.answer ?? (isRevealed ? answer : null);
    choices.forEach(({ input, mark }, index) => {
      const isCorrect = index === visibleAnswer?.index;
      input.checked = index === progress.pick;
      input.disabled = isRunning || isFinished(progress);
      const hasMark = isCorrect || (input.checked && progress.answer);
      mark.replaceChildren(...(hasMark ? [createMark(isCorrect)] : []));
    });
    checkButton.hidden = isRunning || isFinished(progress) || !answer;
    checkButton.disabled = progress.pick === undefined;
    skipButton.hidden = isRunning || isFinished(progress);
    resetButton.hidden = isRunning || !isFinished(progress);
    // Replacing equal content would make a screen reader announce it again.
    const newStatus = createElement("p", {}, ...createStatus(progress, visibleAnswer));
    if (newStatus.textContent !== status.textContent) {
      status.replaceChildren(...newStatus.childNodes);
    }
    // A hidden or disabled control would drop the focus, and with it JupyterLab's shortcuts.
    if (fieldset.contains(focusedElement) && focusedElement?.matches("[hidden], :disabled")) {
      fieldset.focus({ preventScroll: true });
    }
  }

  const groups = getGroups();
  const group = groups.get(question.group) ?? { size: question.groupSize, finishers: new Map() };
  groups.set(question.group, group);
  group.finishers.set(key, finish);
  subscribe(update, signal);
  element.classList.add("lab-prediction");
  element.replaceChildren(fieldset);
  dispatchEvent(new Event(CHANGE_EVENT));

  return {
    /** @param {boolean} value */
    setRunning(value) {
      isRunning = value;
      update();
    },
    /** Score the pick, if there is one, against the answer of a live run. @param {Answer} value */
    setAnswer(value) {
      answer = value;
      if (readProgress(key).pick === undefined) update();
      else finish();
    },
  };
}

/**
 * Replace the content of `element` with `answer`, and with the reader's score once there is one.
 * @param {HTMLElement} element @param {Question} question @param {Answer} answer
 * @param {{isHiddenUntilFinished?: boolean, signal?: AbortSignal}} options
 */
export function mountAnswer(element, question, answer, { isHiddenUntilFinished, signal }) {
  element.classList.add("lab-answer");
  subscribe(() => {
    const progress = readProgress(question.key);
    const isSpoiler = answer.index !== null && !isFinished(progress) && !readItem(REVEAL_KEY);
    element.hidden = Boolean(isHiddenUntilFinished && isSpoiler);
    element.replaceChildren(
      `${question.text} `,
      createElement("strong", {}, answer.text),
      " ",
      ...(progress.answer ? createFeedback(question, progress.pick, answer) : []),
    );
  }, signal);
}

/**
 * Mount each question that a saved notebook displays in place of a widget whose kernel is gone.
 * Until then its element is hidden, and so has no width.
 */
export function mountFallbacks() {
  getGroups();
  for (const element of document.querySelectorAll("[data-fallback-traits]")) {
    const traits = JSON.parse(element.getAttribute("data-fallback-traits") ?? "");
    element.removeAttribute("data-fallback-traits");
    const observer = new ResizeObserver(() => {
      if (!element.clientWidth) return;
      observer.disconnect();
      // Resizing the element inside this callback would be reported as an error.
      requestAnimationFrame(() => {
        mountQuestion(element, traits.question, {});
        if (traits.has_switch) mountRevealSwitch(element);
      });
    });
    observer.observe(element);
  }
}

export default {
  /**
   * anywidget's entry point. The traits are those of `PredictionWidget`.
   * @param {{
   *   model: {get(name: string): any, on(event: string, listener: () => void): void},
   *   el: HTMLElement,
   * }} context
   */
  render({ model, el }) {
    const controller = new AbortController();
    const { signal } = controller;
    const element = el.appendChild(createElement("div", {}));
    const question = model.get("question");
    if (model.get("role") === "answer") {
      mountAnswer(element, question, model.get("answer"), { isHiddenUntilFinished: true, signal });
    } else {
      const view = mountQuestion(element, question, { signal });
      if (model.get("has_switch")) mountRevealSwitch(element, signal);
      const applyTraits = () => {
        view.setRunning(model.get("is_running"));
        if (model.get("answer")) view.setAnswer(model.get("answer"));
      };
      model.on("change:is_running", applyTraits);
      model.on("change:answer", applyTraits);
      applyTraits();
    }
    return () => controller.abort();
  },
};
