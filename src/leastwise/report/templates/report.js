// Sort and search the coefficient table. A model with only s terms has none.
const table = document.querySelector("table.coefficients");
const body = table?.tBodies[0];
const headings = [...(table?.querySelectorAll("th") ?? [])];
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

// Unicode does not split these letters into a plain one and an accent.
const LETTERS = { ø: "o", ł: "l", đ: "d", ħ: "h", ı: "i", ß: "ss", æ: "ae", œ: "oe", ς: "σ" };
const plain = (text) => text.normalize("NFKD").toLowerCase().replace(/\p{Mn}/gu, "").replace(/[^ -~]/g, (c) => LETTERS[c] ?? c);
const search = document.querySelector("#search");
const terms = [...(body?.rows ?? [])].map((row) => [row, plain(row.cells[0].textContent).replace(/\s/g, "")]);

function filter() {
  const words = plain(search.value).match(/\S+/g) ?? [];
  for (const [row, name] of terms) row.hidden = !words.every((word) => name.includes(word));
  const found = terms.filter(([row]) => !row.hidden).length;
  const all = `${terms.length.toLocaleString("en")} term${terms.length === 1 ? "" : "s"}`;
  const wanted = `“${search.value.trim()}”`;
  const count = found ? `${found.toLocaleString("en")} of ${all} for ${wanted}` : `No match for ${wanted} among ${all}`;
  document.querySelector("#matches").textContent = words.length ? count : all;
}

if (search) {
  search.addEventListener("input", filter);
  // After Back, the browser puts the word back with no input event, and may do so just after pageshow.
  addEventListener("pageshow", () => setTimeout(filter));
  filter();
}
