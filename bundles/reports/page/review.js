// A reviewer's verdict and note for each case. They stay in this browser until they are saved as CSV.

const NOT_KEPT = "This browser cannot keep reviews. Save them as CSV before you close the page.";
const reviews = new Map();

function reviewOf(entry) {
  try {
    if (!reviews.has(entry)) reviews.set(entry, JSON.parse(localStorage.getItem(entry.reviewKey)));
  } catch {
    byId("review-status").textContent = NOT_KEPT;
  }
  return reviews.get(entry) ?? { verdict: "", note: "", mask: entry.sha256 };
}

function saveReview(entry) {
  const form = byId("review").elements;
  reviews.set(entry, { verdict: form.verdict.value, note: form.note.value, mask: entry.sha256 });
  listVerdict(entry);
  try {
    localStorage.setItem(entry.reviewKey, JSON.stringify(reviews.get(entry)));
    byId("review-status").textContent = "";
  } catch {
    byId("review-status").textContent = NOT_KEPT;
  }
}

function showReview(entry) {
  const { verdict, note, mask } = reviewOf(entry);
  const form = byId("review");
  form.reset();
  form.elements.verdict.value = verdict;
  form.elements.note.value = note;
  form.oninput = () => saveReview(entry);
  if (byId("review-status").textContent === NOT_KEPT) return;
  byId("review-status").textContent = mask === entry.sha256 ? "" : "The mask has changed since this review.";
}

function listVerdict(entry) {
  const cell = rowOf.get(entry).querySelector(".verdict");
  cell.textContent = cell.dataset.value = reviewOf(entry).verdict;
}

function saveReviews() {
  // A spreadsheet would run a cell that starts like a formula.
  const cell = (text) => `"${String(text).replace(/^('*[=+\-@\t\r])/, "'$1").replaceAll('"', '""')}"`;
  const lines = listed.map((entry) => {
    const { verdict, note, mask } = reviewOf(entry);
    return [entry.case, verdict, note, mask !== entry.sha256].map(cell).join(",");
  });
  download("reviews.csv", new Blob([`\ufeffcase,verdict,note,mask_changed_since\n${lines.join("\n")}\n`], { type: "text/csv" }));
}

CASES.forEach(listVerdict);
for (const button of document.querySelectorAll(".save-reviews")) button.onclick = saveReviews;
addEventListener("storage", () => {
  reviews.clear(); // another tab has reviewed a case
  CASES.forEach(listVerdict);
});
