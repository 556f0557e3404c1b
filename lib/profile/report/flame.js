"use strict";
const boxes = Array.from(document.getElementById("flame").children, (element) => ({
  element,
  left: parseFloat(element.style.left),
  width: parseFloat(element.style.width),
}));

function zoom(left, width) {
  const slack = 1e-4; // the page rounds its percentages
  for (const box of boxes) {
    const from = Math.max(box.left, left);
    const to = Math.min(box.left + box.width, left + width);
    box.element.hidden = to - from < slack;
    box.element.style.left = `${(100 * (from - left)) / width}%`;
    box.element.style.width = `${(100 * (to - from)) / width}%`;
  }
}

for (const box of boxes) box.element.onclick = () => zoom(box.left, box.width);
document.getElementById("reset").onclick = () => zoom(0, 100);
document.getElementById("search").oninput = ({ target: { value } }) => {
  for (const { element } of boxes)
    element.classList.toggle("found", value !== "" && element.textContent.includes(value));
};
