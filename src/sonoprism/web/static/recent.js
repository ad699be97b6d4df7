// The jobs that this browser has started, so that a closed tab loses none.
import { browserMemory } from "./memory.js";
import { call } from "./server.js";

const KEPT_OF_EACH_TASK = 5; // older results are removed, as each may take gigabytes

export class Recent {
  #rows = new Map();

  /** `page` has `open(job)`, `removed(id)` and `refresh()`. */
  constructor(element, page) {
    Object.assign(this, { element, page });
  }

  get ids() {
    return browserMemory.get("recent") ?? [];
  }

  add(id) {
    browserMemory.set("recent", [id, ...this.ids]);
  }

  /** `inUse` are the ids that a pane needs. */
  update(asked, jobs, inUse) {
    const lives = (id) => !asked.has(id) || jobs[id]?.running || jobs[id]?.revision;
    if (!this.ids.every(lives)) browserMemory.set("recent", this.ids.filter(lives));
    const listed = this.ids.map((id) => jobs[id]).filter(Boolean);
    for (const own of Map.groupBy(listed.filter((job) => job.revision), (job) => job.task).values()) {
      for (const { id } of own.slice(KEPT_OF_EACH_TASK)) if (!inUse.includes(id)) this.#remove(id);
    }
    this.#rows = new Map(listed.map((job) => [job.id, this.#row(job)]));
    const list = this.element.querySelector("ul"), rows = [...this.#rows.values()];
    // Rows that stay are left in place, and so keep the focus.
    if (rows.length !== list.children.length || rows.some((row, place) => row !== list.children[place])) {
      list.replaceChildren(...rows);
    }
    this.element.hidden = !rows.length;
  }

  #row(job) {
    const row = this.#rows.get(job.id) ?? this.element.querySelector("template").content.firstChild.cloneNode(true);
    const [kind, link, state, remove] = row.children;
    const task = document.getElementById(`tab-${job.task}`).textContent;
    kind.textContent = `${new Date(job.started * 1000).toLocaleTimeString([], { timeStyle: "short" })} · ${task}`;
    link.textContent = job.title || task;
    link.href = `/jobs/${job.id}`;
    link.onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      this.page.open(job);
      scrollTo(0, 0);
    };
    state.textContent = job.running?.text ?? job.settings;
    remove.hidden = Boolean(job.running);
    // After the first click of a double one, the next row's button is under the pointer.
    remove.onclick = ({ detail }) => detail > 1 || this.#remove(job.id);
    return row;
  }

  async #remove(id) {
    try {
      await call("DELETE", `jobs/${id}`);
      this.page.removed(id);
    } catch {
      // It stays in the list.
    }
  }
}
