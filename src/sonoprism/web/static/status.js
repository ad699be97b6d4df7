// The progress of a job, or what became of it.
const CANCEL_DELAY_MS = 1000; // the second half of a double click may land on Cancel

export class Status {
  #remedy;

  constructor(element, cancel) {
    this.element = element;
    for (const part of ["working", "cancel", "message", "remedy"]) this[part] = element.querySelector(`.${part}`);
    this.cancel.addEventListener("click", cancel);
    this.remedy.addEventListener("click", () => this.#remedy());
  }

  work({ text, done }) {
    const appears = this.element.hidden || this.working.hidden, bar = this.working.querySelector("progress");
    this.#show(this.working);
    this.working.querySelector("span").textContent = text;
    if (done == null) bar.removeAttribute("value");
    else bar.value = done;
    if (!appears) return;
    this.cancel.disabled = true;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => (this.cancel.disabled = false), CANCEL_DELAY_MS);
    this.reveal();
  }

  /** `remedy` is a button's label and action. */
  say(text, { error = false, remedy } = {}) {
    const news = this.element.hidden || this.message.hidden || this.message.textContent !== text;
    if (!news) return;
    this.#show(this.message, remedy && this.remedy);
    this.message.textContent = text;
    this.message.classList.toggle("error", error);
    if (remedy) [this.remedy.textContent, this.#remedy] = remedy;
    if (error) this.reveal();
  }

  clear() {
    this.element.hidden = true;
  }

  reveal() {
    this.element.scrollIntoView({ block: "nearest" });
  }

  #show(...parts) {
    this.element.hidden = false;
    for (const part of this.element.children) part.hidden = !parts.includes(part);
  }
}
