// Sorts the cohort's table by the column whose heading is clicked.

const table = document.getElementById("cases");
const collator = new Intl.Collator(undefined, { numeric: true });

function sortBy(heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = heading.classList.contains("number") ? (a, b) => a - b : collator.compare;
  const rows = [...table.tBodies[0].rows].map((row) => [row.cells[heading.cellIndex].dataset.value, row]);
  rows.sort(([a], [b]) => (a === "") - (b === "") || sign * compare(a, b)); // empty cells always come last
  table.tBodies[0].append(...rows.map(([, row]) => row));
}

for (const heading of table.querySelectorAll("th")) heading.addEventListener("click", () => sortBy(heading));
