"use strict";
// Searches and pages each listing, by refilling the rows of its first page.
for (const listing of document.querySelectorAll(".listing")) {
  const rows = JSON.parse(listing.querySelector("script").textContent);
  const pageRows = Number(listing.dataset.pageRows);
  const search = listing.querySelector("input");
  const [previous, next] = listing.querySelectorAll("button");
  let searchable, found = rows, start = 0;

  const fill = (body, row) => {
    body.hidden = !row;
    body.querySelectorAll("[data-cell]").forEach((cell, column) => {
      cell.textContent = row?.[column] ?? "";
      cell.scrollTop = 0;
    });
    const passages = body.querySelector(".passages");
    if (passages) passages.hidden = !row || row.length <= body.rows[0].cells.length;
  };

  const show = () => {
    listing.querySelectorAll("tbody").forEach((body, index) => fill(body, found[start + index]));
    const end = Math.min(start + pageRows, found.length);
    const [first, last, all] = [start + 1, end, found.length].map((n) => n.toLocaleString("en"));
    listing.querySelector("output").textContent =
      found.length ? `${first} to ${last} of ${all}` : "Nothing matches";
    // Not `disabled`, which would drop the keyboard's focus on the last page.
    previous.setAttribute("aria-disabled", start === 0);
    next.setAttribute("aria-disabled", end === found.length);
  };

  search.addEventListener("input", () => {
    searchable ??= rows.map((row) => row.join("\n").toLowerCase());
    const words = search.value.toLowerCase().split(/\s+/);
    found = rows.filter((_, index) => words.every((word) => searchable[index].includes(word)));
    start = 0;
    show();
  });
  for (const button of [previous, next]) {
    button.addEventListener("click", () => {
      if (button.getAttribute("aria-disabled") === "true") return;
      start += pageRows * Number(button.dataset.step);
      show();
      if (listing.getBoundingClientRect().top < 0) listing.scrollIntoView();
    });
  }
  search.hidden = previous.hidden = next.hidden = false;
  show();
}
