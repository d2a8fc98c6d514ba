/** Make a lesson's questions answerable. tools/site/cells.py writes the markup that this reads. */

/** Open the explanations that contain a search term, in the section that the result links to. */
function unfoldSearchMatches() {
  const query = new URLSearchParams(location.search).get("h") ?? "";
  const terms = query.toLowerCase().split(/\s+/).filter(Boolean);
  const heading = document.getElementById(location.hash.slice(1)) ?? document.querySelector("h1");
  let element = heading?.nextElementSibling;
  for (; element && !element.matches("h2"); element = element.nextElementSibling) {
    const text = element.textContent.toLowerCase();
    if (element.matches(".lab-explanation") && terms.some((term) => text.includes(term))) {
      element.setAttribute("open", "");
    }
  }
}

/** @param {string} selector @param {ParentNode} parent @returns {NodeListOf<HTMLElement>} */
function selectAll(selector, parent = document) {
  return parent.querySelectorAll(selector);
}

const [switchElement] = selectAll(".lab-switch-mount");
if (switchElement) {
  /** @type {typeof import("../../lab/notebook/predictions.js")} */
  const { mountAnswer, mountQuestion, mountRevealSwitch } = await import(
    new URL("predictions.js", import.meta.url).href
  );
  mountRevealSwitch(switchElement);
  for (const groupElement of selectAll(".lab-predictions")) {
    const { group } = groupElement.dataset;
    const questionElements = selectAll("[data-question]", groupElement);
    for (const element of questionElements) {
      const data = JSON.parse(element.dataset.question ?? "");
      const [answerElement] = selectAll(`.lab-for-${group} [data-key="${data.key}"]`);
      if (!answerElement) continue;
      const answer = JSON.parse(answerElement.dataset.answer ?? "");
      const key = `${group}:${data.key}`;
      const question = { ...data, key, group, groupSize: questionElements.length };
      mountQuestion(element, question, { answer });
      mountAnswer(answerElement, question, answer, {});
    }
  }
  unfoldSearchMatches();
  addEventListener("hashchange", unfoldSearchMatches);
}
