/** Keeps the labels of the lanes from overprinting. Their room is known only once they are on the page. */

const GAP = 3;

/**
 * Moves each label that would touch the one before to the next row, or hides it if no row has room.
 * @param {Iterable<Element>} labels @param {number} rows
 */
function arrange(labels, rows) {
  const ends = Array(rows).fill(-Infinity);
  const measured = [...labels].map((label) => ({ label, box: label.getBoundingClientRect() }));
  for (const { label, box } of measured.sort((a, b) => a.box.left - b.box.left)) {
    const row = ends.findIndex((end) => end + GAP <= box.left);
    if (row >= 0) ends[row] = box.right;
    label.classList.toggle("lowered", row > 0);
    label.classList.toggle("crowded", row < 0);
  }
}

/** @param {HTMLElement} plot */
export function keepLabelsApart(plot) {
  new ResizeObserver(() => {
    for (const line of plot.querySelectorAll(".line")) arrange(line.querySelectorAll(".pin-number"), 2);
    for (const kind of [".axis span", ".wait span"]) arrange(plot.querySelectorAll(kind), 1);
  }).observe(plot);
  return plot;
}
