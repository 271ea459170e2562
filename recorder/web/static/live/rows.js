export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Each row is a class name and its cells' texts. Reuses elements: a tap is lost if its element is replaced. */
export function fillRows(holder, make, rows) {
  while (holder.children.length > rows.length) holder.lastChild.remove();
  rows.forEach(([className, ...cells], n) => {
    const row = holder.children[n] ?? holder.appendChild(make(n));
    row.className = className;
    cells.forEach((text, m) => write(row.children[m] ?? row.appendChild(document.createElement("span")), text));
  });
}
