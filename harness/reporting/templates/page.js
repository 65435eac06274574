// A heading sorts its table: numbers from the highest, words from A, and missing figures last.
for (const heading of document.querySelectorAll("thead th")) {
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const numeric = heading.classList.contains("number");
    const before = heading.getAttribute("aria-sort");
    const ascending = before ? before === "descending" : !numeric;
    const sign = ascending ? 1 : -1;
    for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");

    const cell = (row) => row.cells[heading.cellIndex];
    const missing = (row) => cell(row).dataset.value === undefined;
    const byNumber = (a, b) =>
      missing(a) - missing(b) || sign * (cell(a).dataset.value - cell(b).dataset.value) || 0;
    const byText = (a, b) =>
      sign * cell(a).textContent.localeCompare(cell(b).textContent, "en", { numeric: true });
    body.append(...[...body.rows].sort(numeric ? byNumber : byText));
  });
}

// A legend's entry hides or shows its method in that card's charts.
for (const button of document.querySelectorAll(".legend button")) {
  button.addEventListener("click", () => {
    const shown = button.getAttribute("aria-pressed") === "true";
    button.setAttribute("aria-pressed", !shown);
    for (const series of button.closest(".card").querySelectorAll(".series")) {
      if (series.dataset.method === button.dataset.method) series.classList.toggle("off", shown);
    }
  });
}
