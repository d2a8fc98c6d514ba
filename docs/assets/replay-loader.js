// Loads the player and a replay's data on demand. A page that shows no replay fetches neither.

/** @typedef {typeof import("../../lab/rendering/replay/player.js")} PlayerModule */

/** @type {Promise<void> | undefined} */
let styleLoaded;
let failedImportCount = 0;

/** @returns {Promise<void>} */
function loadPlayerStyle() {
  return new Promise((resolve, reject) => {
    const link = document.createElement("link");
    link.rel = "stylesheet";
    link.href = new URL("player/player.css", import.meta.url).href;
    link.onload = () => resolve();
    link.onerror = () => {
      link.remove();
      styleLoaded = undefined;
      reject(new Error(`Cannot load ${link.href}.`));
    };
    document.head.append(link);
  });
}

/** @returns {Promise<PlayerModule>} */
async function importPlayer() {
  const url = new URL("player/player.js", import.meta.url);
  // A browser caches a failed import by its URL, so a retry needs another URL.
  if (failedImportCount) url.search = `retry=${failedImportCount}`;
  try {
    return await import(url.href);
  } catch (error) {
    failedImportCount += 1;
    throw error;
  }
}

/** Return the player's module, once its style sheet applies. After a failure, call it again. */
export async function loadPlayer() {
  styleLoaded ??= loadPlayerStyle();
  const [player] = await Promise.all([importPlayer(), styleLoaded]);
  return player;
}

/**
 * @param {string} url Relative to the page.
 * @returns {Promise<any>}
 */
export async function fetchJson(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${response.url} returned status ${response.status}.`);
  return response.json();
}

/**
 * Return an alert which says that a recording failed to load.
 * @param {() => void} retry Called by the alert's button, after the alert is removed.
 */
export function createLoadAlert(retry) {
  const alert = document.createElement("p");
  alert.className = "lab-load-alert";
  alert.role = "alert";
  const button = document.createElement("button");
  button.type = "button";
  button.textContent = "Try again";
  button.addEventListener("click", () => {
    alert.remove();
    retry();
  });
  alert.append("This recording could not be loaded. ", button);
  return alert;
}
