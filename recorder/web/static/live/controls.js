// The buttons, the tasks and the Finish dialog. Which of them can act is the recorder's decision.
import { $, el } from "../dom.js";
import { ask, isRefusal } from "./connection.js";
import { complain } from "./facts.js";
import { fillRows, write } from "./rows.js";
import { buttonsMoved, offer, onTap } from "./taps.js";

const buttons = [...$("buttons").children];
let view = null; // null while there is no connection
let finishOffer; // the one that the dialog was opened on

const changed = () => complain("Not done: the recorder's state had just changed. Check it, and tap again.");

async function press(name, shown) {
  complain(null);
  try {
    await ask(`press/${name}?${new URLSearchParams({ offer: shown, at: view.at })}`, { method: "POST" });
  } catch (error) {
    complain(isRefusal(error) ? error.message : "That tap may not have reached the recorder.");
  }
}

function taskButton(n) {
  const button = el("button");
  onTap(button, (shown) => press(`task_${n + 1}`, shown), changed);
  return button;
}

function showDialog(isOpen) {
  isOpen ? $("sure").showModal() : $("sure").close();
  buttonsMoved();
}

function askToFinish(shown) {
  const outcome = view.state === "recording" ? "The take ends here, and you choose whether to save it." : "The recorder will stop.";
  write($("question"), `Finish this run? ${outcome}`);
  offer($("leave"), (finishOffer = shown));
  showDialog(true);
}

function showLabels({ state, intervening, had_outage: hadOutage, tasks }) {
  const isOpen = state === "recording" || state === "asking";
  const labels = {
    start_or_save: !isOpen ? "Start" : hadOutage ? "End take" : "Save",
    intervention: intervening ? "End intervention" : "Intervene",
    finish: state === "asking" ? "Set aside" : "Finish",
  };
  for (const button of buttons) {
    const { action } = button.dataset;
    if (labels[action]) write(button, labels[action]);
    if (action === "intervention") button.setAttribute("aria-pressed", intervening);
  }
  const count = ({ episodes, target }) => (target ? `${episodes} / ${target}` : `${episodes}`);
  fillRows($("tasks"), taskButton, tasks.map((task) => ["", task.text, count(task)]));
  tasks.forEach((task, n) => $("tasks").children[n].setAttribute("aria-pressed", task.is_next));
}

export function showControls(latest) {
  view = latest;
  if (view) showLabels(view);
  const offers = view?.offers ?? {};
  for (const button of buttons) offer(button, offers[button.dataset.action]);
  for (const button of $("tasks").children) offer(button, offers.next_task);
  if ($("sure").open && offers.finish !== finishOffer) {
    showDialog(false);
    if (view) complain("The run was not finished from here: the recorder's state changed first.");
  }
}

for (const button of buttons) {
  const { action } = button.dataset;
  onTap(button, (shown) => (action === "finish" && view.state !== "asking" ? askToFinish(shown) : press(action, shown)), changed);
}
offer($("stay"), "");
onTap($("stay"), () => showDialog(false));
onTap($("leave"), (shown) => {
  showDialog(false);
  press("finish", shown);
}, changed);
