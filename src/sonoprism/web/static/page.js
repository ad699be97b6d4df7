// The tabs, the address, and the one loop that asks the server for news.
import { Pane } from "./pane.js";
import { Recent } from "./recent.js";
import { Refusal, call } from "./server.js";

const BUSY_MS = 300, IDLE_MS = 3000, OFFLINE_MS = 1000;
const TAB_KEYS = { ArrowLeft: -1, ArrowRight: 1 };

// The job that the address names, until the server has said which tab it belongs to.
let wanted = location.pathname.match(/^\/jobs\/([^/]+)/)?.[1];
let current, wake, stale;

const page = {
  refresh() {
    stale = true;
    wake?.();
  },
  moved() {
    const here = location.pathname + location.hash;
    if (current && !wanted && here !== current.address) history.replaceState(null, "", location.origin + current.address);
  },
  started: (id) => recent.add(id),
  open(job) {
    const pane = panes.find(({ task }) => task === job.task);
    pane.open(job);
    select(pane);
    page.refresh();
  },
  removed(id) {
    for (const pane of panes) pane.forget(id);
    page.refresh();
  },
};
const tabs = [...document.querySelectorAll("[role=tab]")];
const panes = [...document.querySelectorAll("[role=tabpanel]")].map((element) => new Pane(element, page));
const recent = new Recent(document.querySelector(".recent"), page);
const recordings = panes.flatMap((pane) => pane.recordings);
const inUse = () => panes.flatMap(({ job, shown }) => [job, shown]);

function select(pane) {
  if (pane === current) return;
  current?.leave();
  current = pane;
  for (const sound of document.querySelectorAll("audio")) sound.pause();
  panes.forEach((each, place) => {
    each.element.hidden = each !== pane;
    Object.assign(tabs[place], { ariaSelected: each === pane, tabIndex: each === pane ? 0 : -1 });
  });
  page.moved();
}

tabs.forEach((tab, place) => {
  tab.addEventListener("click", () => select(panes[place]));
  tab.addEventListener("keydown", ({ key }) => {
    if (!(key in TAB_KEYS)) return;
    const next = tabs.at((place + TAB_KEYS[key]) % tabs.length);
    next.focus();
    next.click();
  });
});

// A file may be dropped anywhere. Otherwise a near miss would make the browser leave the page to play it.
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    const { target, dataTransfer } = event;
    if (!dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") current.take([...dataTransfer.files], target.closest?.(".recording")?.dataset.name);
  });
}
addEventListener("beforeunload", (event) => recordings.some(({ unfinished }) => unfinished) && event.preventDefault());
addEventListener("hashchange", () => select(named() ?? current));
addEventListener("online", page.refresh);
document.addEventListener("visibilitychange", page.refresh);

/** Gives whether any job is running. */
async function ask() {
  const jobs = [...inUse(), wanted, ...recent.ids].filter(Boolean);
  const uploads = recordings.map(({ id }) => id).filter(Boolean);
  const query = new URLSearchParams([...jobs.map((id) => ["job", id]), ...uploads.map((id) => ["upload", id])]);
  const known = await call("GET", `state?${query}`), asked = new Set([...jobs, ...uploads]);
  if (stale) return true; // something was pressed meanwhile, so this may be out of date
  if (wanted) {
    const job = known.jobs[wanted], held = inUse().includes(wanted);
    wanted = null;
    if (job) page.open(job);
    else if (!held) current.missing();
  }
  for (const pane of panes) await pane.update(asked, known);
  recent.update(asked, known.jobs, inUse());
  return Object.values(known.jobs).some((job) => job.running);
}

const named = () => panes.find(({ task }) => location.hash === `#${task}`);
select(panes.find(({ job, shown }) => wanted && [job, shown].includes(wanted)) ?? named() ?? panes[0]);

async function watch() {
  const banner = document.querySelector(".offline");
  for (;;) {
    let pause = OFFLINE_MS;
    stale = false;
    try {
      pause = (await ask()) ? BUSY_MS : IDLE_MS;
      banner.hidden = true;
    } catch (error) {
      banner.hidden = false;
      for (const pane of panes) pane.disconnected();
      if (!(error instanceof Refusal)) console.warn(error);
    }
    if (!stale) await new Promise((resolve) => setTimeout((wake = resolve), pause));
  }
}
watch();
