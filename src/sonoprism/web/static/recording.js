// A form's recording: it is dropped, chosen or recorded, then uploaded, and perhaps trimmed.
import { clock } from "./clock.js";
import { record } from "./recorder.js";
import { Refusal, call, sleep } from "./server.js";

const PIECE_PATIENCE_MS = 120_000, RETRY_MS = 1000;
const size = (bytes) => (bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`);

export class Recording {
  #sending = null; // { name, abort, done }, while a file is on its way
  #recorder = null; // a promise of one
  #described = null; // the id of the upload on show

  constructor(element, changed) {
    this.find = (selector) => element.querySelector(selector);
    this.changed = changed;
    this.name = element.dataset.name;
    this.field = this.find("[type=hidden]");
    this.picker = this.find("[type=file]");
    this.preview = this.find("audio");
    this.preview.addEventListener("error", () => this.#offerPreview(false));
    element.addEventListener("click", ({ target }) => {
      const { source, mark } = target.dataset;
      if (source) this.#record(source);
      else if (mark) this.trim(mark, this.preview.currentTime);
      else if (target.matches(".stop")) this.stopRecording();
      else if (target.matches(".clear")) {
        this.clear();
        this.picker.focus();
        changed();
      }
    });
  }

  get id() {
    return this.field.value;
  }

  get empty() {
    return !this.id && !this.unfinished;
  }

  /** What a reload would cut off. */
  get unfinished() {
    return this.#sending?.name ?? (this.#recorder && "your recording");
  }

  part(name) {
    return this.find(`[name="${this.name}.${name}"]`);
  }

  trim(mark, seconds) {
    this.part(mark).value = clock(seconds, 1);
    this.find(".trim").open = true;
    this.changed();
  }

  clear() {
    this.#sending?.abort.abort();
    this.#sending = this.#described = null;
    this.field.value = this.part("start").value = this.part("end").value = "";
    this.part("stream").replaceChildren();
    this.preview.removeAttribute("src");
    this.preview.load();
    this.#label(this.find(".file-name").dataset.empty, this.find(".file-state").dataset.empty);
    for (const part of [".clear", ".trim", ".streams", ".message"]) this.find(part).hidden = true;
  }

  fail(message) {
    this.clear();
    this.#complain(message);
  }

  /** Take up an upload that is on the server already, from the values of a form. */
  restore(form) {
    this.clear();
    this.field.value = form[this.name] ?? "";
    for (const mark of ["start", "end"]) this.part(mark).value = form[`${this.name}.${mark}`] ?? "";
    const stream = form[`${this.name}.stream`];
    if (stream) this.part("stream").add(new Option(stream));
    this.find(".trim").open = Boolean(this.part("start").value || this.part("end").value);
  }

  /** `upload` is what the server says of ours, or nothing if it is gone. */
  show(upload) {
    if (!upload) return this.fail("Your upload is no longer on the server. Add it again.");
    if (this.#described === upload.id) return;
    this.#described = this.field.value = upload.id;
    const length = upload.seconds ? `${clock(upload.seconds)} · ` : "";
    this.#label(upload.name, `${length}${size(upload.size)}`);
    const streams = this.part("stream"), chosen = streams.value || upload.stream;
    streams.replaceChildren(...upload.streams.map((words, row) => new Option(`${row + 1}: ${words}`, row + 1)));
    streams.value = chosen;
    this.find(".streams").hidden = upload.streams.length < 2;
    this.find(".clear").hidden = this.find(".trim").hidden = false;
    this.#offerPreview(true);
    this.preview.src = `/api/uploads/${upload.id}`;
  }

  /** The old file goes at once, so that it can never be taken for the new one. */
  send(file) {
    this.clear();
    const sending = (this.#sending = { name: file.name, abort: new AbortController() });
    this.find(".clear").hidden = false;
    this.changed();
    sending.done = this.#upload(file, sending.abort.signal).then(
      (upload) => {
        if (this.#sending !== sending) return;
        this.#sending = null;
        this.show(upload);
        this.changed();
      },
      (error) => {
        if (this.#sending === sending) this.fail(error.message);
      },
    );
  }

  /** Ends any recording, and waits for the upload. False if there was one, and it didn't arrive. */
  async settle() {
    if (!this.unfinished) return true;
    await this.stopRecording();
    while (this.#sending) await this.#sending.done;
    return Boolean(this.id);
  }

  async stopRecording() {
    const recorder = await this.#recorder?.catch(() => null);
    recorder?.stop();
    await recorder?.sent;
  }

  async #record(source) {
    if (this.#recorder) return;
    const finish = () => {
      this.#recorder = null;
      this.find(".record").hidden = false;
    };
    try {
      const recorder = await (this.#recorder = record(source, this.find(".recorder")));
      recorder.sent = recorder.file.then((file) => {
        finish();
        this.send(file);
      });
      this.find(".record").hidden = true;
      this.find(".stop").focus();
      for (const sound of document.querySelectorAll("audio")) sound.pause();
      this.changed();
    } catch (error) {
      finish();
      this.#complain(error.message);
    }
  }

  async #upload(file, signal) {
    const { name } = file;
    let sent = 0;
    const persist = async (method, path, body) => {
      for (;;) {
        try {
          return await call(method, path, body, { signal, patience: PIECE_PATIENCE_MS });
        } catch (error) {
          if (error instanceof Refusal || signal.aborted) throw error;
          this.#label(name, "Waiting for the server", sent / file.size);
          await sleep(RETRY_MS);
        }
      }
    };
    this.#label(name, "Uploading", 0);
    let upload = await persist("POST", "uploads", { name: name.toWellFormed(), size: file.size });
    for (const { piece } = upload; sent < file.size; sent += piece) {
      const bytes = await file.slice(sent, sent + piece).arrayBuffer().catch(() => {
        throw new Error(`Can't read ${name}. It is a folder, or it has been moved or changed.`);
      });
      signal.throwIfAborted();
      this.#label(name, `Uploading: ${size(sent)} of ${size(file.size)}`, sent / file.size);
      upload = await persist("PUT", `uploads/${upload.id}?offset=${sent}`, bytes);
    }
    return upload;
  }

  #complain(textContent) {
    Object.assign(this.find(".message"), { textContent, hidden: false }).scrollIntoView({ block: "nearest" });
    this.changed();
  }

  #label(name, state, done) {
    this.find(".file-name").textContent = name;
    this.find(".file-state").textContent = state;
    Object.assign(this.find("progress"), { hidden: done === undefined, value: done || 0 });
  }

  /** The server reads more formats than a browser plays. Times can still be typed for those. */
  #offerPreview(playable) {
    for (const part of ["audio", "[data-mark=start]", "[data-mark=end]"]) this.find(part).hidden = !playable;
  }
}
