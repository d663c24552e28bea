// Judges figures against their targets, and prints them as Markdown.

/**
 * @typedef {object} Row
 * @property {string} work
 * @property {string} unit
 * @property {number} value Drainline's figure.
 * @property {{name: string, value: number}} [against] With it, the target is for the ratio.
 * @property {{name: string, value: number}} [beside] Shown like `against`, but the target stays for the figure.
 * @property {{atLeast: number} | {atMost: number}} [target]
 */

const DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

/** @param {number} number */
export function figure(number) {
  return DIGITS.format(number);
}

/** @param {number} count */
export function counted(count) {
  return count.toLocaleString("en-US");
}

/** @param {Row[]} rows */
export function table(rows) {
  const head = ["Work", "Drainline", "Against", "Ratio", "Target", "Result"];
  const lines = [head, head.map(() => "---"), ...rows.map(cells)];
  return lines.map((line) => `| ${line.join(" | ")} |`).join("\n");
}

/** @param {Row} row */
function cells({ work, unit, value, against, beside, target }) {
  /** @type {(number: number, suffix: string) => string} */
  const show = (number, suffix) => (Number.isNaN(number) ? "" : `${figure(number)}${suffix}`);
  const judged = against ? value / against.value : value;
  const ran = !Number.isNaN(judged);
  const other = against ?? beside;
  const figures = [
    work,
    show(value, ` ${unit}`),
    other ? show(other.value, ` ${unit} (${other.name})`) : "",
    against ? show(judged, "×") : "",
  ];
  if (!target) return [...figures, "", ""];
  const [sign, bound, met] =
    "atLeast" in target
      ? ["≥", target.atLeast, judged >= target.atLeast]
      : ["≤", target.atMost, judged <= target.atMost];
  const result = met ? "met" : "**missed**";
  return [...figures, `${sign} ${figure(bound)}${against ? "×" : ` ${unit}`}`, ran ? result : "not run"];
}
