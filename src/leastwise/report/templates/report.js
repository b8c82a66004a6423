// Sort and search the coefficient table. A model with only s terms has none.
const table = document.querySelector("table.coefficients");
const body = table?.tBodies[0];
const headings = [...(table?.tHead.rows[0].cells ?? [])];
const names = new Intl.Collator(undefined, { numeric: true });

function sortBy(heading, column) {
  const before = heading.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : column === 0;
  const sign = ascending ? 1 : -1;
  headings.forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const key = (cell) => (column === 0 ? cell.textContent : Number(cell.dataset.value));
  const keyed = [...body.rows].map((row) => [key(row.cells[column]), row]);
  // Empty cells go last in either direction.
  keyed.sort(([a], [b]) => (column === 0 ? sign * names.compare(a, b) : isNaN(a) - isNaN(b) || sign * (a - b) || 0));
  body.replaceChildren(...keyed.map(([, row]) => row));
}

headings.forEach((heading, column) => heading.addEventListener("click", () => sortBy(heading, column)));

document.querySelector("#search")?.addEventListener("input", (event) => {
  const wanted = event.target.value.toLowerCase();
  for (const row of body.rows) row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
});
