import { Player, byId, drawScene, loadPicture } from "./scene.js";

localStorage.reviewer ??= crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
const reviewer = new URLSearchParams(location.search).get("reviewer") || localStorage.reviewer;
const skipped = [];
const wrong = new Set();
let state, views = [], look;

const player = new Player((index) => {
  for (const { canvas, frames, pictures } of views) {
    const at = Math.min(index, frames.length - 1);
    drawScene(canvas, pictures[at], frames[at].size, frames[at].marks);
  }
  byId("wrong").lastChild.textContent = wrong.has(index) ? "Marked wrong; unmark" : "This frame is wrong";
});

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

// Nothing can be answered until the last answer is saved and the next item is in view.
function allow(answering, moving) {
  for (const control of document.querySelectorAll("footer button, footer input")) control.disabled = !answering;
  byId("skip").disabled = !(moving && state?.item);
  byId("undo").disabled = !(moving && state?.last);
  document.body.ariaBusy = !moving;
}

// A step may be sent twice without harm, so it is repeated until the server is back.
async function send(change) {
  const body = JSON.stringify({ reviewer, skipped, question: state?.question.name, ...change });
  for (;;) {
    try {
      const response = await fetch("/step", { method: "POST", body });
      return response.ok ? await response.json() : { refused: await response.text() };
    } catch {
      byId("problem").textContent = "The server does not answer. Keep this page open: it goes on by itself.";
      await new Promise((resolve) => setTimeout(resolve, 500));
    }
  }
}

async function step(change = {}) {
  clearTimeout(look);
  allow(false, false);
  const reply = await send(change);
  byId("problem").textContent = reply.refused ? `Not saved: ${reply.refused}` : "";
  if (reply.refused) return allow(views.length > 0, true);
  state = reply;
  await show(state);
  allow(views.length > 0, true);
  byId("count").focus();
  if (!state.item && state.open) look = setTimeout(step, 5000);
}

async function show({ question, choices, item, total, open }) {
  document.title = byId("question").textContent = question.text;
  byId("guidance").textContent = question.guidance;
  byId("progress").value = `${total - open} of ${total} answered`;
  Object.assign(byId("bar"), { max: total, value: total - open });
  byId("choices").replaceChildren(...choices.map(choiceButton));
  byId("counting").hidden = choices.length > 0;
  Object.assign(byId("count"), { value: "", max: item?.length ?? 0 });
  wrong.clear();
  views = [];
  player.open(0);
  try {
    views = await Promise.all((item?.panels ?? []).map((panel, place) => view(item.key, panel, place)));
  } catch (error) {
    byId("problem").textContent = `${error.message} Reload the page, or skip this item.`;
  }
  const end = open ? `The other ${open} are skipped, or with other people.` : "Everything is answered.";
  byId("panels").replaceChildren(...(item ? views.map(({ figure }) => figure) : [element("h1", end)]));
  byId("caption").textContent = item?.caption ?? "";
  if (views.length) player.open(item.length, item.fps);
}

async function view(item, { frames, label }, panel) {
  const urls = frames.map((_, frame) => `/picture?${new URLSearchParams({ item, panel, frame })}`);
  const canvas = element("canvas");
  const figure = element("figure", canvas, element("figcaption", label));
  return { canvas, figure, frames, pictures: await Promise.all(urls.map(loadPicture)) };
}

const answer = (value) => step({ item: state.item.key, value: String(value) });

function choiceButton({ key, value, label }) {
  const button = element("button", element("kbd", key.toUpperCase()), label);
  Object.assign(button, { disabled: true, onclick: () => answer(value) });
  button.dataset.key = key.toLowerCase();
  return button;
}

byId("counting").onsubmit = (event) => {
  event.preventDefault();
  answer(byId("count").valueAsNumber);
};
byId("all").onclick = () => answer(state.item.length);
byId("wrong").onclick = () => {
  if (!wrong.delete(player.index)) wrong.add(player.index);
  byId("count").value = state.item.length - wrong.size;
  player.stopAt(player.index);
};
byId("undo").onclick = () => step({ item: state.last });
byId("skip").onclick = () => {
  skipped.push(state.item.key);
  step();
};
addEventListener("keydown", (event) => {
  const buttons = [...document.querySelectorAll("[data-key]")].filter((button) => button.offsetParent);
  const button = buttons.find(({ dataset }) => dataset.key === event.key.toLowerCase());
  if (!button || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (!event.repeat) button.click(); // A key that is held down answers once.
});
step();
