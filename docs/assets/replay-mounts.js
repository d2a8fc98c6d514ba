// Replaces the static timeline in each `.lab-replay-mount` with a player, near the viewport.
// The timeline stays in the document, for print.

import { createLoadAlert, fetchJson, loadPlayer } from "./replay-loader.js";

/** @param {HTMLElement} mount */
async function mountPlayer(mount) {
  const { replay = "", step } = mount.dataset;
  let loaded;
  try {
    loaded = await Promise.all([loadPlayer(), fetchJson(replay)]);
  } catch {
    mount.append(createLoadAlert(() => mountPlayer(mount)));
    return;
  }
  const [{ mountReplay }, data] = loaded;
  const container = document.createElement("div");
  container.className = "lab-player";
  mount.append(container);
  mountReplay(container, data, { step: step === "limit" || step === "end" ? step : 0 });
}

const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting || !(target instanceof HTMLElement)) continue;
      observer.unobserve(target);
      mountPlayer(target);
    }
  },
  { rootMargin: "300px 0px" },
);
for (const mount of document.querySelectorAll(".lab-replay-mount")) observer.observe(mount);
