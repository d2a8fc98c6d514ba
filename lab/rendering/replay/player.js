/**
 * Draws the steps that Python computed from a recorded run. schema.py documents the data.
 *
 * @typedef {{name: string, text: string, tone: string}} Activity
 * @typedef {{name: string, start: number, due: number, text: string, tone: string}} Timer
 * @typedef {{title: string, scheduler: Activity, timers: Timer[], signals: string[],
 *   activities: Activity[]}} PoolView
 * @typedef {{name: string, location: string, row: number | null, library: boolean,
 *   exited: boolean}} FrameView
 * @typedef {{name: string, depth: number, status: string, hierarchy: string[],
 *   matched: string | null}} ExceptionView
 * @typedef {{row: number, label: string, tone: string, reason: string}} ClauseMark
 * @typedef {{frames: FrameView[], exception: ExceptionView | null, marks: ClauseMark[]}} StackView
 * @typedef {{states: Activity[], effects: string[]}} BackendView
 * @typedef {{at: number, kind: string, caption: string, tone: string, task: number | null,
 *   line?: number, stacks: number[], pools: number[], backend: number}} Step
 * @typedef {{name: string, rows: {number: number, tokens: [string, string][]}[]}} SourceFile
 * @typedef {{svg: string, width: number, left: number, right: number, height: number,
 *   bands: [number, number][]}} TimelineView
 * @typedef {{label: string, note: string, seconds: number, tasks: string[], files: SourceFile[],
 *   stacks: StackView[], pools: PoolView[], backends: BackendView[], steps: Step[],
 *   limit_step: number, timelines: TimelineView[]}} RunReplay
 * @typedef {{title: string, palette: Record<string, [string, string]>, runs: RunReplay[]}} ReplayData
 * @typedef {number | "limit" | "end"} StepSelector
 * @typedef {{step?: StepSelector, onStep?: (index: number, step: Step) => void,
 *   onRun?: (index: number) => void}} ReplayOptions
 * @typedef {{load(data: ReplayData, options?: {step?: StepSelector}): void,
 *   goTo(step: StepSelector): void, play(): void, pause(): void, destroy(): void}} ReplayPlayer
 */

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const ICONS = {
  previous: "M15 3l2.2 2.2L10.4 12l6.8 6.8L15 21l-9-9z",
  next: "M9 3L6.8 5.2l6.8 6.8-6.8 6.8L9 21l9-9z",
  play: "M7 4v16l13-8z",
  pause: "M6 4h4v16H6zM14 4h4v16h-4z",
};
const MAX_REASON_COUNT = 6;
const MAX_TAB_COUNT = 8;
const MIN_TIMELINE_SCALE = 0.88;
const READING_MS_PER_CHARACTER = 22;
const MIN_READING_MS = 700;
const MAX_TRAVEL_MS = 1500;

/**
 * Create an element. `classes` lack their `lab-replay-` prefix, and strings become text nodes.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} classes
 * @param {(Node | string | false | null | undefined)[]} children
 */
function createElement(tag, classes, ...children) {
  const element = document.createElement(tag);
  if (classes) element.className = classes.trim().replace(/\S+/g, "lab-replay-$&");
  element.append(...children.filter((child) => typeof child === "string" || child instanceof Node));
  return element;
}

/**
 * @template {Element} Target
 * @param {Target} element
 * @param {Record<string, string>} attributes
 */
function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** @param {string} prose Text in which backticks enclose code. */
function renderProse(prose) {
  return prose
    .split("`")
    .map((part, index) => (index % 2 ? createElement("code", "", part) : part));
}

/** @param {keyof typeof ICONS} name */
function renderIcon(name) {
  const icon = document.createElementNS(SVG_NAMESPACE, "svg");
  icon.append(setAttributes(document.createElementNS(SVG_NAMESPACE, "path"), { d: ICONS[name] }));
  return setAttributes(icon, { viewBox: "0 0 24 24", "aria-hidden": "true" });
}

/** @param {Activity} activity */
function renderActivity({ name, text, tone }) {
  return createElement(
    "div",
    `row tone-${tone}`,
    createElement("span", "name", name),
    createElement("span", "status", ...renderProse(text)),
  );
}

/**
 * @param {string} title
 * @param {(Node | false)[]} children
 */
function renderPanel(title, ...children) {
  return createElement("div", "panel", createElement("div", "heading", title), ...children);
}

/**
 * @param {StackView} stack
 * @param {number[]} lineNumbers The line number of each source row.
 */
function renderStack({ frames, exception, marks }, lineNumbers) {
  const lastIndex = frames.findLastIndex((frame) => !frame.exited);
  const celery = { name: "Celery", location: "", row: null, library: true, exited: false };
  const rows = [celery, ...frames].map((frame, index) => {
    const hasException = exception?.depth === index - 1;
    const classes = [
      frame.library && "library",
      frame.exited && "exited",
      index > 0 && index - 1 === lastIndex && "current",
    ];
    const row = createElement(
      "div",
      `frame ${classes.filter(Boolean).join(" ")}`,
      createElement("span", "name", frame.name),
      hasException
        ? createElement("span", "exception", `${exception.name} ${exception.status}`)
        : createElement("span", "location", frame.location),
    );
    row.style.setProperty("--depth", String(Math.min(index, 5)));
    return row;
  });
  const classNames = (exception?.hierarchy ?? []).flatMap((name, index) => [
    index > 0 && " → ",
    createElement("code", name === exception?.matched ? "matched" : "", name),
  ]);
  const hierarchy =
    classNames.length > 0 && createElement("div", "hierarchy", "Class and bases: ", ...classNames);
  const reasons = marks
    .filter((mark) => mark.reason)
    .slice(-MAX_REASON_COUNT)
    .map(({ row, label, tone, reason }) => {
      const result = label === "skipped" ? "is skipped" : "matches";
      const summary = createElement("strong", "", `Line ${lineNumbers[row]} ${result}: `);
      return createElement("div", `reason tone-${tone}`, summary, ...renderProse(`${reason}.`));
    });
  return createElement("div", "stack", ...rows, hierarchy, ...reasons);
}

/**
 * @param {Timer} timer
 * @param {number} time
 */
function renderTimer({ name, start, due, text, tone }, time) {
  const seconds = `${Math.abs(due - time).toFixed(2)} s`;
  const lateness = time - due < 0.05 ? "due now" : `overdue by ${seconds}`;
  const countdown = time < due ? `${seconds} left` : lateness;
  const row = renderActivity({ name, text: text || countdown, tone });
  const remaining = text ? 0 : Math.max(0, Math.min(1, (due - time) / (due - start)));
  row.classList.add("lab-replay-timer");
  row.style.setProperty("--fill", `${100 * (text || time < due ? remaining : 1)}%`);
  return row;
}

/**
 * @param {PoolView} pool
 * @param {number} time
 */
function renderPool(pool, time) {
  const signals = pool.signals.map((name) => createElement("span", "signal", `↓ ${name}`));
  return renderPanel(
    pool.title,
    renderActivity(pool.scheduler),
    ...pool.timers.map((timer) => renderTimer(timer, time)),
    signals.length > 0 && createElement("div", "signals", ...signals),
    ...pool.activities.map(renderActivity),
  );
}

/** @param {BackendView} backend */
function renderBackend({ states, effects }) {
  const labels = effects.map((label) => createElement("span", "effect", `◆ ${label}`));
  const status = createElement("span", "status", ...(labels.length ? labels : ["none"]));
  return renderPanel(
    "Result backend",
    ...states.map(renderActivity),
    createElement("div", "row tone-muted", createElement("span", "name", "Side effects"), status),
  );
}

/**
 * Return a tab for each run, or a menu if there are many.
 * @param {string[]} labels
 * @param {(index: number) => void} onSelect
 */
function renderRunChoices(labels, onSelect) {
  if (labels.length > MAX_TAB_COUNT) {
    const menu = createElement("select", "menu", ...labels.map((label) => new Option(label)));
    menu.addEventListener("change", () => onSelect(menu.selectedIndex));
    return [createElement("label", "", `One of ${labels.length} runs`, menu)];
  }
  return labels.map((label, index) => {
    const tab = setAttributes(createElement("button", "tab", label), { type: "button" });
    tab.addEventListener("click", () => onSelect(index));
    return tab;
  });
}

/** The listing of the functions that ran, with each task's current line. */
class SourceView {
  element = setAttributes(createElement("div", "source"), {
    role: "group",
    "aria-label": "Source code",
    tabindex: "0",
  });
  /** @type {HTMLElement[]} */
  #rows = [];
  /** @type {Set<HTMLElement>} */
  #markedRows = new Set();

  /** @param {SourceFile[]} files */
  load(files) {
    this.#rows = [];
    const listing = createElement("div", "listing");
    for (const file of files) {
      if (files.length > 1) listing.append(createElement("div", "file", file.name));
      file.rows.forEach(({ number, tokens }, index) => {
        const hasGap = index > 0 && file.rows[index - 1]?.number !== number - 1;
        const code = tokens.map(([text, kind]) =>
          kind ? createElement("span", kind, text) : text,
        );
        const row = createElement(
          "div",
          hasGap ? "line gap" : "line",
          createElement("span", "line-number", String(number)),
          createElement("span", "code", ...code),
          createElement("span", "labels"),
        );
        this.#rows.push(row);
        listing.append(row);
      });
    }
    if (!files.length) listing.append(createElement("div", "file", "No source was recorded."));
    this.element.replaceChildren(listing);
  }

  /** Reserve the listing's own height, so that a badge that wraps a line moves nothing else. */
  reserveHeight() {
    this.draw([], [], 0);
    const height = this.element.firstElementChild?.clientHeight ?? 0;
    this.element.style.setProperty("--listing-height", `${height}px`);
  }

  /**
   * @param {StackView[]} stacks
   * @param {string[]} taskNames
   * @param {number} focusIndex
   */
  draw(stacks, taskNames, focusIndex) {
    for (const row of this.#markedRows) {
      row.removeAttribute("data-state");
      row.removeAttribute("aria-current");
      row.lastElementChild?.replaceChildren();
    }
    this.#markedRows.clear();
    /** @param {number | null} index */
    const markRow = (index) => {
      const row = this.#rows[index ?? -1];
      if (row) this.#markedRows.add(row);
      return row;
    };
    stacks.forEach(({ frames, exception, marks }, taskIndex) => {
      const isFocused = taskIndex === focusIndex;
      const rows = frames.flatMap((frame) => (frame.exited ? [] : (markRow(frame.row) ?? [])));
      const current = rows.pop();
      for (const row of isFocused ? rows : []) row.dataset.state ??= "caller";
      if (current && isFocused) {
        current.dataset.state = exception ? "exception" : "current";
        current.setAttribute("aria-current", "step");
      } else if (current) current.dataset.state ??= "caller";
      if (stacks.length > 1) {
        const name = taskNames[taskIndex];
        current?.lastElementChild?.append(createElement("span", "badge tone-work", name));
      }
      for (const { row, label, tone } of isFocused ? marks : []) {
        markRow(row)?.lastElementChild?.append(createElement("span", `badge tone-${tone}`, label));
      }
    });
  }

  scrollToCurrentLine() {
    const { element } = this;
    const row = element.querySelector("[aria-current]");
    if (!(row instanceof HTMLElement)) return;
    const top = row.offsetTop - element.scrollTop;
    if (top < 0 || top + 2 * row.offsetHeight > element.clientHeight) {
      element.scrollTop = row.offsetTop - element.clientHeight / 2;
    }
  }
}

/** The run's timeline, with a playhead that can be dragged. */
class TimelineControl {
  element = createElement("div", "timeline");
  #left = 0;
  #right = 1;
  #seconds = 1;

  /** @param {(time: number) => void} onSeek */
  constructor(onSeek) {
    /** @param {MouseEvent} event */
    const seek = (event) => {
      const box = this.element.getBoundingClientRect();
      const x = (event.clientX - box.left) / box.width;
      onSeek(((x - this.#left) / (this.#right - this.#left)) * this.#seconds);
    };
    // A touch may be the start of a vertical scroll, so it seeks only once it moves or clicks.
    this.element.addEventListener("click", seek);
    this.element.addEventListener("pointerdown", (event) => {
      if (event.button === 0) this.element.setPointerCapture(event.pointerId);
    });
    this.element.addEventListener("pointermove", (event) => {
      const isHorizontal = Math.abs(event.movementX) > Math.abs(event.movementY);
      if (isHorizontal && this.element.hasPointerCapture(event.pointerId)) seek(event);
    });
  }

  /**
   * @param {TimelineView} timeline
   * @param {number} seconds
   */
  load({ svg, width, left, right, height, bands }, seconds) {
    const figure = new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
    // The figure's own style follows the system's color scheme, and not the page's.
    figure.querySelector("style")?.remove();
    const title = figure.querySelector("title");
    figure.setAttribute("aria-label", title?.textContent ?? "Timeline");
    title?.remove();
    for (const shape of figure.querySelectorAll("[class]")) {
      const [, kind, color] = (shape.getAttribute("class") ?? "").split("-");
      shape.removeAttribute("class");
      shape.setAttribute("style", `${kind === "f" ? "fill" : "stroke"}:var(--lab-replay-${color})`);
    }
    [this.#left, this.#right, this.#seconds] = [left / width, right / width, seconds];
    const playheads = bands.map(([top, bottom]) => {
      const playhead = createElement("div", "playhead");
      playhead.style.top = `${(100 * top) / height}%`;
      playhead.style.height = `${(100 * (bottom - top)) / height}%`;
      return playhead;
    });
    this.element.replaceChildren(figure, ...playheads);
  }

  /** @param {number} time */
  draw(time) {
    const x = this.#left + (this.#right - this.#left) * Math.min(1, time / this.#seconds);
    this.element.style.setProperty("--playhead", `${100 * x}%`);
    // What is yet to come is dimmed, but not before the reader has started.
    this.element.toggleAttribute("data-started", time > 0);
  }
}

class Player {
  #options;
  /** @type {RunReplay[]} */
  #runs = [];
  /** @type {number[]} */
  #lineNumbers = [];
  #runIndex = 0;
  #stepIndex = 0;
  #time = 0;
  #animationId = 0;
  #width = 0;
  #title = createElement("div", "title");
  #tabs = setAttributes(createElement("div", "tabs"), { role: "group", "aria-label": "Runs" });
  #previousButton = this.#createButton("Previous step", "previous", () => this.#moveBy(-1));
  #nextButton = this.#createButton("Next step", "next", () => this.#moveBy(1));
  #playButton = this.#createButton("Play", "play", () => this.#togglePlayback());
  #slider = setAttributes(createElement("input", "slider"), {
    type: "range",
    "aria-label": "Step",
  });
  #clock = createElement("span", "clock");
  #counter = createElement("span", "counter");
  #caption = setAttributes(createElement("div", "caption"), {
    role: "status",
    "aria-live": "polite",
  });
  #source = new SourceView();
  #stackPanel = createElement("div", "stacks");
  #poolPanel = createElement("div", "pools");
  #backendPanel = createElement("div", "backend");
  #timeline = new TimelineControl((time) => this.#seek(time));
  #note = createElement("div", "note");
  #root = setAttributes(createElement("div", ""), { role: "group", class: "lab-replay" });
  #resizeObserver = new ResizeObserver(() => requestAnimationFrame(() => this.#fitWidth()));

  /**
   * @param {Element} element
   * @param {ReplayOptions} options
   */
  constructor(element, options) {
    this.#options = options;
    const buttons = [this.#playButton, this.#previousButton, this.#nextButton];
    const position = createElement("span", "position", this.#clock, this.#counter);
    const controls = createElement("div", "controls", ...buttons, this.#slider, position);
    this.#root.append(
      this.#title,
      this.#tabs,
      createElement("div", "bar", controls, this.#caption),
      createElement(
        "div",
        "panels",
        this.#source.element,
        this.#stackPanel,
        this.#poolPanel,
        this.#backendPanel,
      ),
      this.#timeline.element,
      this.#note,
    );
    this.#slider.addEventListener("input", () => this.goTo(this.#slider.valueAsNumber));
    this.#root.addEventListener("keydown", (event) => this.#handleKey(event));
    element.replaceChildren(this.#root);
    this.#resizeObserver.observe(this.#root);
  }

  /**
   * @param {ReplayData} data
   * @param {{step?: StepSelector}} options
   */
  load({ title, palette, runs }, { step = 0 } = {}) {
    for (const [name, [light, dark]] of Object.entries(palette)) {
      this.#root.style.setProperty(`--lab-replay-${name}`, `light-dark(${light}, ${dark})`);
    }
    this.#runs = runs;
    this.#title.textContent = title;
    const labels = runs.length > 1 ? runs.map((run) => run.label) : [];
    const choices = renderRunChoices(labels, (index) => {
      this.#selectRun(index, this.#stepIndex === this.#run.steps.length - 1 ? "end" : step);
      this.#options.onRun?.(index);
    });
    this.#tabs.replaceChildren(...choices);
    this.#selectRun(0, step);
  }

  /** @param {StepSelector} step */
  goTo(step) {
    this.pause();
    const named = { limit: this.#run.limit_step, end: Number.POSITIVE_INFINITY };
    this.#showStep(typeof step === "number" ? step : named[step]);
  }

  play() {
    this.pause();
    if (this.#stepIndex === this.#run.steps.length - 1) this.#showStep(0);
    this.#setPlayButton("Pause", "pause");
    const isMotionReduced = matchMedia("(prefers-reduced-motion: reduce)").matches;
    let shownAt = performance.now() - (this.#time > this.#getStep().at ? 1e4 : 0);
    let travelStart = this.#time;
    let travelStartedAt = 0;
    /** @param {number} now */
    const advance = (now) => {
      const nextStep = this.#run.steps[this.#stepIndex + 1];
      if (!nextStep || !this.#root.isConnected) return this.pause();
      this.#animationId = requestAnimationFrame(advance);
      const readingMs = MIN_READING_MS + READING_MS_PER_CHARACTER * this.#getStep().caption.length;
      if (now - shownAt < readingMs) return;
      travelStartedAt ||= now;
      const gapSeconds = nextStep.at - travelStart;
      const travelMs = isMotionReduced ? 0 : Math.min(MAX_TRAVEL_MS, 1000 * gapSeconds);
      if (now - travelStartedAt < travelMs) {
        this.#showTime(travelStart + (gapSeconds * (now - travelStartedAt)) / travelMs);
      } else {
        this.#showStep(this.#stepIndex + 1);
        [shownAt, travelStart, travelStartedAt] = [now, nextStep.at, 0];
      }
    };
    this.#animationId = requestAnimationFrame(advance);
  }

  pause() {
    if (!this.#animationId) return;
    cancelAnimationFrame(this.#animationId);
    this.#animationId = 0;
    this.#setPlayButton("Play", "play");
  }

  destroy() {
    this.pause();
    this.#resizeObserver.disconnect();
    this.#root.remove();
  }

  get #run() {
    return /** @type {RunReplay} */ (this.#runs[this.#runIndex]);
  }

  #getStep(index = this.#stepIndex) {
    return /** @type {Step} */ (this.#run.steps[index]);
  }

  /**
   * @param {string} label
   * @param {keyof typeof ICONS} icon
   * @param {() => void} onClick
   */
  #createButton(label, icon, onClick) {
    const text = icon === "next" && createElement("span", "button-text", label);
    const button = createElement("button", `button ${icon}`, text, renderIcon(icon));
    button.addEventListener("click", onClick);
    return setAttributes(button, { type: "button", "aria-label": label, title: label });
  }

  /**
   * @param {string} label
   * @param {keyof typeof ICONS} icon
   */
  #setPlayButton(label, icon) {
    setAttributes(this.#playButton, { "aria-label": label, title: label });
    this.#playButton.replaceChildren(renderIcon(icon));
  }

  #togglePlayback() {
    if (this.#animationId) this.pause();
    else this.play();
  }

  /** @param {number} offset */
  #moveBy(offset) {
    this.goTo(this.#stepIndex + offset);
  }

  /**
   * Keep the player's keys from JupyterLab and the site, but not Shift+Enter and the like.
   * @param {KeyboardEvent} event
   */
  #handleKey(event) {
    if (event.shiftKey || event.ctrlKey || event.metaKey || event.altKey) return;
    const offset = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (offset && !(event.target instanceof HTMLSelectElement)) {
      event.preventDefault();
      this.#moveBy(offset);
    }
    if (/^(Arrow|Page|Home|End|Enter| )/.test(event.key)) event.stopPropagation();
  }

  /**
   * @param {number} index
   * @param {StepSelector} step
   */
  #selectRun(index, step) {
    this.#runIndex = index;
    const run = this.#run;
    this.#tabs.querySelectorAll("button").forEach((tab, tabIndex) => {
      tab.setAttribute("aria-pressed", String(tabIndex === index));
    });
    this.#root.setAttribute("aria-label", `Replay: ${run.label}`);
    this.#slider.max = String(run.steps.length - 1);
    this.#note.textContent = run.note;
    this.#source.load(run.files);
    this.#lineNumbers = run.files.flatMap((file) => file.rows.map((row) => row.number));
    this.#stepIndex = this.#width = 0;
    this.#fitWidth();
    this.goTo(step);
  }

  /** Choose the timeline's layout, and reserve each panel's height so that no step moves them. */
  #fitWidth() {
    const width = this.#root.clientWidth;
    if (!this.#runs.length || (width === this.#width && width > 0)) return;
    this.#width = width;
    const run = this.#run;
    const timeline =
      run.timelines.find((view) => width >= MIN_TIMELINE_SCALE * view.width) ??
      run.timelines.at(-1);
    if (timeline) this.#timeline.load(timeline, run.seconds);
    /** @type {[HTMLElement, (step: Step) => (Node | string)[]][]} */
    const panels = [
      [this.#caption, (step) => renderProse(step.caption)],
      [this.#stackPanel, (step) => [this.#renderStacks(step)]],
      [this.#poolPanel, (step) => this.#renderPools(step, step.at)],
      [this.#backendPanel, (step) => this.#renderBackend(step)],
    ];
    const stride = Math.ceil(run.steps.length / 40);
    const steps = run.steps.filter((_, index) => (run.steps.length - 1 - index) % stride === 0);
    for (const [panel, renderStep] of panels) {
      // The steps share one grid cell, so a single layout gives the height of the tallest.
      const samples = steps.map((step) => createElement("div", "", ...renderStep(step)));
      const stack = setAttributes(createElement("div", "samples", ...samples), { inert: "" });
      panel.style.minHeight = "";
      panel.replaceChildren(stack);
    }
    this.#source.reserveHeight();
    const heights = panels.map(([panel]) => (panel.firstElementChild?.clientHeight ?? 0) + 1);
    panels.forEach(([panel], index) => {
      panel.style.minHeight = `${heights[index]}px`;
    });
    this.#drawStep();
  }

  /** @param {number} time */
  #seek(time) {
    this.pause();
    const { steps } = this.#run;
    const clampedTime = Math.max(0, Math.min(time, this.#getStep(steps.length - 1).at));
    const index = steps.findLastIndex((step) => step.at <= clampedTime);
    if (index !== this.#stepIndex) this.#showStep(index);
    this.#showTime(clampedTime);
  }

  /** @param {number} index */
  #showStep(index) {
    this.#stepIndex = Math.max(0, Math.min(index || 0, this.#run.steps.length - 1));
    this.#time = this.#getStep().at;
    this.#drawStep();
    this.#options.onStep?.(this.#stepIndex, this.#getStep());
  }

  #drawStep() {
    const run = this.#run;
    const step = this.#getStep();
    const position = `${this.#stepIndex + 1} of ${run.steps.length}`;
    this.#slider.value = String(this.#stepIndex);
    this.#slider.setAttribute("aria-valuetext", `Step ${position}`);
    this.#counter.textContent = position;
    // A `disabled` button would lose the keyboard's focus.
    this.#previousButton.ariaDisabled = String(this.#stepIndex === 0);
    this.#nextButton.ariaDisabled = String(this.#stepIndex === run.steps.length - 1);
    this.#root.dataset.kind = step.kind;
    this.#caption.className = `lab-replay-caption lab-replay-tone-${step.tone}`;
    this.#caption.replaceChildren(...renderProse(step.caption));
    this.#source.draw(this.#getStacks(step), run.tasks, step.task ?? 0);
    this.#stackPanel.replaceChildren(this.#renderStacks(step));
    this.#backendPanel.replaceChildren(...this.#renderBackend(step));
    this.#showTime(this.#time);
    this.#source.scrollToCurrentLine();
  }

  /** @param {number} time */
  #showTime(time) {
    this.#time = time;
    this.#clock.textContent = `${time.toFixed(2)} s`;
    this.#poolPanel.replaceChildren(...this.#renderPools(this.#getStep(), time));
    this.#timeline.draw(time);
  }

  /** @param {Step} step */
  #getStacks(step) {
    return step.stacks.flatMap((index) => this.#run.stacks[index] ?? []);
  }

  /** @param {Step} step */
  #renderStacks(step) {
    const { tasks } = this.#run;
    const stacks = this.#getStacks(step).flatMap((stack, index) => {
      if (!stack.frames.length && !stack.marks.some((mark) => mark.reason)) return [];
      const label = tasks.length > 1 && createElement("div", "task", tasks[index]);
      const classes = tasks.length > 2 && index !== step.task ? "unfocused" : "";
      return createElement("div", classes, label, renderStack(stack, this.#lineNumbers));
    });
    const placeholder = createElement("div", "placeholder", "No task is on the stack.");
    return renderPanel("Call stack", ...(stacks.length ? stacks : [placeholder]));
  }

  /**
   * @param {Step} step
   * @param {number} time
   */
  #renderPools(step, time) {
    const pools = step.pools.flatMap((index) => this.#run.pools[index] ?? []);
    return pools.map((pool) => renderPool(pool, time));
  }

  /** @param {Step} step */
  #renderBackend(step) {
    const backend = this.#run.backends[step.backend];
    return backend ? [renderBackend(backend)] : [];
  }
}

/**
 * Replace the content of `element` with a player.
 * @param {Element} element
 * @param {ReplayData} data
 * @param {ReplayOptions} options
 * @returns {ReplayPlayer}
 */
export function mountReplay(element, data, options = {}) {
  const player = new Player(element, options);
  player.load(data, options);
  return player;
}

/** The anywidget interface. The model's `replay` is the data, and its `step` the first to show. */
export default {
  /** @param {{model: {get(name: string): any, on(event: string, callback: () => void): void}, el: Element}} context */
  render({ model, el }) {
    const getOptions = () => ({ step: model.get("step") });
    const player = mountReplay(el, model.get("replay"), getOptions());
    model.on("change:replay", () => player.load(model.get("replay"), getOptions()));
    return () => player.destroy();
  },
};
