// Marking on the review page. `formats/marks.py` describes the file that this saves.
"use strict";

const Z = 1.96; // For a 95% interval.
const MARK_KEYS = { r: "real", g: "ghost", u: "unsure" };
const byId = (id) => document.getElementById(id);
const about = JSON.parse(document.querySelector("main").dataset.about);
const storageKey = `${about.file.format} ${about.file.recordings.map((each) => each.digest)}`;
const keyOf = (entry) => `${entry.recording}:${entry.boxes}`;
const cards = [...document.querySelectorAll(".card")].map((element) => {
  const entry = JSON.parse(element.dataset.entry);
  return { element, entry, key: keyOf(entry) };
});

// Entries by key. They include those from another model's page of the same recording.
let marks = new Map();
let current = 0;
const undoStack = [];

function load() {
  try {
    const entries = JSON.parse(localStorage.getItem(storageKey)) ?? [];
    marks = new Map(entries.map((entry) => [keyOf(entry), entry]));
  } catch {
    warnOfStorage();
  }
}

function store() {
  try {
    localStorage.setItem(storageKey, JSON.stringify([...marks.values()]));
  } catch {
    warnOfStorage();
  }
}

function warnOfStorage() {
  byId("warning").textContent = "This browser will not keep marks: save them before you leave.";
}

function mark(index, value) {
  const { entry, key } = cards[index];
  undoStack.push({ index, marks });
  // Another model's card may hold some of the same boxes, and a box has only one mark.
  const boxes = new Set(entry.boxes);
  const overlaps = (other) =>
    other.recording === entry.recording && other.boxes.some((box) => boxes.has(box));
  marks = new Map([...marks].filter(([, other]) => !overlaps(other)));
  marks.set(key, { ...entry, mark: value });
  store();
  show();
}

function undo() {
  const last = undoStack.pop();
  if (!last) return;
  marks = last.marks;
  store();
  show();
  goTo(last.index);
}

function save() {
  const sampled = new Set(cards.filter((card) => card.entry.sampled).map((card) => card.key));
  const entries = [...marks].map(([key, { recording, mark, boxes }]) => (
    { recording, mark, sampled: sampled.has(key), boxes }
  ));
  const text = JSON.stringify({ ...about.file, marks: entries }) + "\n";
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  link.download = "marks.json";
  link.click();
}

function wilson(hits, count) {
  const centre = hits + Z ** 2 / 2;
  const spread = Z * Math.sqrt((hits * (count - hits)) / count + Z ** 2 / 4);
  return [centre - spread, centre + spread].map((end) => end / (count + Z ** 2));
}

// From the random sample alone, as the other cards were chosen for being important.
function estimate() {
  const { removed, unit } = about;
  if (!removed) return `No ${unit} were removed.`;
  const sample = cards.filter((card) => card.entry.sampled).map((card) => marks.get(card.key)?.mark);
  const count = (value) => sample.filter((each) => each === value).length;
  const real = count("real");
  const decided = real + count("ghost");
  if (!decided) return `Mark the random sample to see how many removed ${unit} were real.`;
  if (decided === removed) return `${real} of all ${removed} removed ${unit} were real.`;
  const [low, high] = wilson(real, decided).map((share) => Math.round(100 * Math.abs(share)));
  const percent = Math.round((100 * real) / decided);
  const unsure = count("unsure") ? `, ${count("unsure")} unsure left out` : "";
  return (
    `About ${percent}% of the ${removed.toLocaleString("en")} removed ${unit} ` +
    `were real: ${real} of ${decided} sampled${unsure} (95% interval ${low} to ${high}%).`
  );
}

function show() {
  let marked = 0;
  for (const { element, key } of cards) {
    const value = marks.get(key)?.mark;
    marked += value !== undefined;
    if (value) element.dataset.mark = value;
    else delete element.dataset.mark;
    for (const button of element.querySelectorAll("button")) {
      button.setAttribute("aria-pressed", button.value === value);
    }
  }
  const earlier = marks.size > marked ? `, and ${marks.size - marked} on another page` : "";
  byId("progress").textContent = `${marked} of ${cards.length} marked${earlier}`;
  byId("estimate").textContent = estimate();
  byId("undo").disabled = !undoStack.length;
  byId("save").disabled = !marks.size;
}

function select(index) {
  cards[current].element.classList.remove("current");
  current = Math.max(0, Math.min(index, cards.length - 1));
  cards[current].element.classList.add("current");
}

function goTo(index) {
  select(index);
  cards[current].element.focus({ preventScroll: true });
  cards[current].element.scrollIntoView({ block: "center" });
}

function inView({ element }) {
  const { top, bottom } = element.getBoundingClientRect();
  const middle = (top + bottom) / 2;
  return middle > byId("bar").getBoundingClientRect().bottom && middle < innerHeight;
}

// A key never marks a card that is out of sight: it first brings the selection into view.
function onVisibleCard(action) {
  if (inView(cards[current])) return action();
  const visible = cards.findIndex(inView);
  goTo(visible < 0 ? current : visible);
}

function onKey(event) {
  const key = event.key.toLowerCase();
  const step = { j: 1, arrowright: 1, k: -1, arrowleft: -1 }[key];
  if (event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
  if (event.repeat && !step) return;
  if (step) onVisibleCard(() => goTo(current + step));
  else if (key === "z") undo();
  else if (key === "s") byId("save").click();
  else if (key in MARK_KEYS) {
    onVisibleCard(() => {
      mark(current, MARK_KEYS[key]);
      goTo(current + 1);
    });
  } else return;
  event.preventDefault();
}

cards.forEach(({ element }, index) => {
  element.append(byId("buttons").content.cloneNode(true));
  element.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (button) mark(index, button.value);
    select(button ? index + 1 : index);
  });
});
byId("undo").addEventListener("click", undo);
byId("save").addEventListener("click", save);
addEventListener("keydown", onKey);
// Another tab has changed the marks, which an undo here would overwrite.
addEventListener("storage", (event) => {
  if (event.key !== storageKey) return;
  undoStack.length = 0;
  load();
  show();
});
load();
show();
select(cards.findIndex((card) => !marks.has(card.key)));
