// The cohort's table. Its order is the address's `sort`, as in -WT ml, and is also the order of next and previous.

const table = byId("cases");
const rows = [...table.tBodies[0].rows];
const collator = new Intl.Collator(undefined, { numeric: true });
const rowOf = new Map(CASES.map((entry, place) => [entry, rows[place]]));
let listed = CASES;
let sortedBy = null;

function sortTable(order = address().get("sort")) {
  if (order === sortedBy) return;
  sortedBy = order;
  const sign = order?.startsWith("-") ? -1 : 1;
  const heading = [...table.querySelectorAll("th")].find((each) => each.textContent === order?.replace(/^-/, ""));
  table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  heading?.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = heading?.classList.contains("number") ? (a, b) => a - b : collator.compare;
  const keyed = CASES.map((entry) => [rowOf.get(entry).cells[heading?.cellIndex]?.dataset.value ?? "", entry]);
  keyed.sort(([a], [b]) => (a === "") - (b === "") || sign * compare(a, b)); // empty cells always come last
  listed = keyed.map(([, entry]) => entry);
  for (const entry of listed) for (const link of rowOf.get(entry).querySelectorAll("a")) link.href = linkTo(entry.case);
  table.tBodies[0].append(...listed.map((entry) => rowOf.get(entry)));
}

for (const heading of table.querySelectorAll("th")) {
  heading.onclick = () => {
    remember({ sort: (heading.getAttribute("aria-sort") === "ascending" ? "-" : "") + heading.textContent });
    sortTable();
  };
}
