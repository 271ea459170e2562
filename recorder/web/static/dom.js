export const $ = (id) => document.getElementById(id);

/** Children that are strings become text, never markup. */
export function el(tagAndClasses, properties, ...children) {
  const [tag, ...classes] = tagAndClasses.split(".");
  const { style, ...rest } = properties ?? {};
  const node = Object.assign(document.createElement(tag), rest);
  node.classList.add(...classes);
  Object.assign(node.style, style);
  node.append(...children.flat().filter(Boolean));
  return node;
}

export function say(node, text) {
  node.hidden = !text;
  node.textContent = text ?? "";
}

export function selectAll(input) {
  input?.focus();
  input?.select();
}

export const count = new Intl.NumberFormat("en").format;
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (part, whole) => `${(100 * part) / (whole || 1)}%`;
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
export const numberOf = ({ aside, number }) => (aside ? `discarded/${number}` : `${number}`);

export function clock(seconds, digits = 0) {
  const rounded = Number(seconds.toFixed(digits));
  return `${Math.floor(rounded / 60)}:${(rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0")}`;
}
