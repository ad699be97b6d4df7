// One tab: its form, the job that was last started from it, and the last good result.
import { clock } from "./clock.js";
import { tabMemory } from "./memory.js";
import { Recording } from "./recording.js";
import { Refusal, call, describe, newId } from "./server.js";
import { Status } from "./status.js";

const DOUBLE_PRESS_MS = 500;
const UNKNOWN_JOB = "The server doesn't have that job. It expired, or the server was restarted.";
const values = (form) => Object.fromEntries(new FormData(form));

export class Pane {
  job = null; // the id of the last job, until it has a result
  shown = null; // the id of the job whose result is on show
  #drawn = null; // { id, revision } of what the output holds
  #press = null; // while a press is on its way to the server
  #lastPress = null; // { button, time }, until a field is edited
  #running = false;
  #told = new Set(); // the runs whose end has been reported, so that it doesn't cover later news

  /** `page` has `refresh()` to ask the server for news, `moved()` for a new address, and `started(id)`. */
  constructor(element, page) {
    Object.assign(this, { element, page, task: element.dataset.task });
    const find = (selector) => element.querySelector(selector);
    Object.assign(this, { form: find("form"), start: find(".start"), output: find(".shown"), gone: find(".gone") });
    this.status = new Status(find(".of-job"), () => this.#cancel(this.job, this.status));
    this.changeStatus = new Status(find(".of-change"), () => this.#cancel(this.shown, this.changeStatus));
    this.recordings = [...element.querySelectorAll(".recording")].map(
      (box) => new Recording(box, () => this.#edited()),
    );
    for (const recording of this.recordings) {
      const { picker } = recording;
      picker.addEventListener("change", () => {
        this.take([...picker.files], recording.name);
        picker.value = ""; // so that the same file can be chosen again
      });
    }
    this.form.addEventListener("input", () => this.#edited());
    this.form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#begin();
    });
    this.output.addEventListener("input", ({ target }) => target.form && (this.#lastPress = null));
    this.output.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#change(event.target);
    });
    const { form, job = null, shown = null, cutOff } = tabMemory.get(this.task) ?? {};
    Object.assign(this, { job, shown });
    if (form) this.#fill(form);
    if (cutOff) this.recordings[0].fail(`Leaving the page cut off ${cutOff}. Add it again.`);
  }

  get address() {
    const id = this.job ?? this.shown;
    return id ? `/jobs/${id}` : `/#${this.task}`;
  }

  /** Show a job as it was made, for its address. */
  open(job) {
    if (job.id === this.job || job.id === this.shown) return;
    this.job = job.id;
    this.status.clear();
    if (!this.recordings.some((recording) => recording.unfinished)) this.#fill(job.form);
    this.#remember();
  }

  /** The address names a job that the server doesn't have. */
  missing() {
    if (this.shown) this.status.say(UNKNOWN_JOB, { error: true });
    else this.gone.hidden = false;
  }

  /** The first file goes in the box `name`, if one was aimed at, and the rest in boxes that are empty. */
  take(files, name) {
    const aimed = this.recordings.find((box) => box.name === name) ?? this.recordings.find((box) => box.empty);
    const first = aimed ?? this.recordings.at(-1);
    if (!first) return;
    const boxes = [first, ...this.recordings.filter((box) => box !== first && box.empty && box.picker.multiple)];
    if (files.length <= boxes.length) files.forEach((file, place) => boxes[place].send(file));
    else first.fail(first.picker.multiple ? `There is room for ${boxes.length} more.` : "Drop one file at a time.");
  }

  /** Let go of a job that the visitor has removed. */
  forget(id) {
    if (this.job === id) this.job = null;
    if (this.shown === id) this.#undraw();
    this.#remember();
  }

  /** `asked` are the ids that the server was asked about, and `known` is what it has of them. */
  async update(asked, known) {
    for (const recording of this.recordings) {
      if (asked.has(recording.id)) recording.show(known.uploads[recording.id]);
    }
    const arrived = asked.has(this.job) && !this.#press && this.#follow(known.jobs[this.job]);
    if (asked.has(this.shown)) await this.#present(known.jobs[this.shown], arrived);
    this.#remember();
  }

  /** The last progress is stale, so it goes. */
  disconnected() {
    for (const status of [this.status, this.changeStatus]) {
      if (!status.element.hidden && !status.working.hidden) status.say("Lost contact with the server.");
    }
  }

  leave() {
    for (const recording of this.recordings) recording.stopRecording();
  }

  /** Whether it has just given a result. */
  #follow(job) {
    this.#setRunning(Boolean(job?.running && !job.revision));
    if (this.#running) return this.status.work(job.running);
    const { job: id } = this;
    this.job = null;
    if (!job) this.status.say(UNKNOWN_JOB, { error: true });
    else if (!job.revision) this.#reportEnd(job, this.status);
    else {
      this.status.clear();
      this.changeStatus.clear();
      this.shown = id;
    }
    return this.shown === id;
  }

  async #present(job, arrived) {
    this.gone.hidden = Boolean(job);
    if (!job) return this.#undraw();
    if (this.#drawn?.id !== job.id || this.#drawn.revision !== job.revision) await this.#draw(job.id, arrived);
    if (job.running) this.changeStatus.work(job.running);
    else if (!this.#told.has(`${job.id} ${job.runs}`)) this.#reportEnd(job, this.changeStatus);
  }

  #reportEnd({ id, runs, failure, cancelled }, status) {
    this.#told.add(`${id} ${runs}`);
    status.clear();
    if (cancelled) status.say("Cancelled.");
    if (!failure) return;
    const retry = () => {
      this.recordings[0].trim("end", failure.usable);
      this.#begin();
    };
    const remedy = failure.usable ? [`Use the first ${clock(failure.usable, 1)}`, retry] : null;
    status.say(failure.message, { error: true, remedy });
  }

  async #draw(id, arrived) {
    const { revision, html } = await call("GET", `jobs/${id}/result`);
    if (id !== this.shown) return;
    const revised = this.#drawn?.id === id, place = this.output.querySelector(".sp-seek")?.value;
    const focused = this.output.contains(document.activeElement) && document.activeElement.form?.elements.change;
    this.output.innerHTML = html; // from the server's templates, which escape every value
    this.#drawn = { id, revision };
    const seek = this.output.querySelector(".sp-seek");
    if (revised && seek) {
      seek.value = place;
      seek.dispatchEvent(new Event("input", { bubbles: true }));
      if (focused) this.output.querySelector(`[name=change][value=${focused.value}] ~ button`)?.focus();
    }
    // On a phone the result is under the form.
    const below = this.output.getBoundingClientRect().top > innerHeight / 2;
    if (arrived && below) this.output.scrollIntoView({ block: "start", behavior: "smooth" });
  }

  #undraw() {
    this.shown = this.#drawn = null;
    this.output.replaceChildren();
    this.changeStatus.clear();
  }

  async #begin() {
    if (this.#press || this.#running || this.#repeats(this.start)) return;
    const press = (this.#press = {}), id = newId();
    this.#setRunning(true);
    this.status.work({ text: this.recordings.some((recording) => recording.unfinished) ? "Uploading" : "Starting" });
    const arrived = await Promise.all(this.recordings.map((recording) => recording.settle()));
    if (this.#press !== press) return; // it was cancelled
    try {
      if (!arrived.every(Boolean)) return this.status.clear(); // its box says why
      this.job = id; // before it is sent, so that a reload or a lost answer still finds it
      this.#remember();
      await call("PUT", `jobs/${id}`, { task: this.task, form: values(this.form) });
      this.page.started(id);
    } catch (error) {
      if (error instanceof Refusal) this.job = null;
      this.#complain(error, this.form, this.status);
    } finally {
      this.#press = null;
      this.#setRunning(Boolean(this.job));
      this.#remember();
      this.page.refresh();
    }
  }

  async #change(form) {
    if (this.#repeats(form.querySelector("button"))) return;
    try {
      const { id, revision } = this.#drawn;
      // The other forms go too, so that what has been typed in them isn't lost when the result is redrawn.
      const all = Object.assign({}, ...[...this.output.querySelectorAll("form"), form].map(values));
      await call("POST", `jobs/${id}/changes`, { revision, form: all });
    } catch (error) {
      this.#complain(error, form, this.changeStatus);
    }
    this.page.refresh();
  }

  /** A quick job may end between the two halves of a double click, and a redrawn button is a new element. */
  #repeats({ textContent: button }) {
    const last = this.#lastPress, time = performance.now();
    this.#lastPress = { button, time };
    return last?.button === button && time - last.time < DOUBLE_PRESS_MS;
  }

  async #cancel(id, status) {
    if (!id) {
      this.#press = null; // it was waiting for its upload
      this.#setRunning(false);
      return status.say("Cancelled.");
    }
    await call("POST", `jobs/${id}/cancel`).catch((error) => status.say(describe(error), { error: true }));
    this.page.refresh();
  }

  #complain(error, form, status) {
    const named = form.elements[error.field];
    const field = named?.type === "hidden" ? named.parentElement.querySelector("[type=file]") : named;
    if (field?.focus) {
      field.closest("details")?.toggleAttribute("open", true);
      field.ariaInvalid = true;
      field.focus({ preventScroll: true });
    }
    status.clear();
    status.say(describe(error), { error: true });
  }

  #edited() {
    this.#lastPress = null;
    for (const field of this.form.querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
    if (!this.#running) this.status.clear();
    this.#remember();
  }

  #fill(form) {
    for (const field of this.form.elements) {
      if (!field.name || field.closest(".recording")) continue;
      if (field.type === "checkbox") field.checked = field.name in form;
      else if (field.type === "radio") field.checked ||= field.value === form[field.name];
      else field.value = form[field.name] ?? field.value;
    }
    for (const recording of this.recordings) recording.restore(form);
  }

  #setRunning(running) {
    this.#running = running;
    this.start.ariaDisabled = running; // `disabled` would drop the keyboard's focus
  }

  #remember() {
    const cutOff = this.recordings.find((recording) => recording.unfinished)?.unfinished;
    tabMemory.set(this.task, { form: values(this.form), job: this.job, shown: this.shown, cutOff });
    this.page.moved();
  }
}
