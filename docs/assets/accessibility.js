// Material's search dialog has no accessible name.
document.querySelector(".md-search")?.setAttribute("aria-label", "Search");

// Material wraps each table in a scroll container that the keyboard cannot focus.
document$.subscribe(() => {
  const observer = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      if (target.scrollWidth > target.clientWidth) target.setAttribute("tabindex", "0");
      else target.removeAttribute("tabindex");
    }
  });
  for (const container of document.querySelectorAll(".md-typeset__scrollwrap")) {
    observer.observe(container);
  }
});
