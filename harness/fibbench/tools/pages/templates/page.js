"use strict";

const collator = new Intl.Collator("en", { numeric: true });

function makeSortable(table) {
  const body = table.tBodies[0];
  const headings = [...table.tHead.lastElementChild.cells];
  const original = [...body.rows];
  headings.forEach((heading, column) => {
    if (heading.tagName !== "TH") return;
    const numeric = heading.classList.contains("num");
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const ascending = heading.getAttribute("aria-sort") !== "ascending";
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
      const keyed = original.map((row) => {
        const text = row.cells[column].textContent.trim();
        return { row, key: numeric ? parseFloat(text.replaceAll(",", "")) : text };
      });
      keyed.sort((a, b) => {
        // Cells with no number go last, whichever the direction.
        const lacking = Number.isNaN(a.key) - Number.isNaN(b.key);
        const order = numeric ? a.key - b.key || 0 : collator.compare(a.key, b.key);
        return lacking || (ascending ? order : -order);
      });
      body.append(...keyed.map(({ row }) => row));
    });
  });
}

function makeFilterable(table) {
  const rows = [...table.tBodies[0].rows];
  if (rows.length < 2) return;
  const texts = rows.map((row) =>
    [...row.querySelectorAll("td:not(.num)")].map((cell) => cell.textContent.toLowerCase()).join(" "),
  );
  const bar = Object.assign(document.createElement("div"), { className: "filter" });
  const input = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter rows" });
  const count = document.createElement("output");
  input.setAttribute("aria-label", "Filter the rows of the table below");
  input.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    rows.forEach((row, n) => (row.hidden = !words.every((word) => texts[n].includes(word))));
    count.value = words.length ? `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows` : "";
  });
  bar.append(input, count);
  table.parentElement.before(bar);
}

document.querySelectorAll("table[data-sortable]").forEach(makeSortable);
document.querySelectorAll("table[data-filterable]").forEach(makeFilterable);
