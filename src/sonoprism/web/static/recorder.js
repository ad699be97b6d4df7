// Recording from the microphone or the camera.
import { clock } from "./clock.js";

// A browser's own clean-up is made for calls, and takes out a second voice.
const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
// Only the sound is used, and a large picture makes a slow computer drop the recording's end.
const SOURCES = { microphone: { audio }, camera: { audio, video: { width: 320, height: 240, frameRate: 15 } } };
const REFUSALS = {
  NotAllowedError: "The browser may not use it. Allow that in the site's settings.",
  NotFoundError: "None was found.",
  NotReadableError: "Another program is using it.",
};

/** Shows in `panel` until `stop` is called or the device goes. `file` then gives what was recorded. */
export async function record(source, panel) {
  if (!navigator.mediaDevices) throw new Error("Browsers allow recording only on localhost or over HTTPS.");
  const stream = await navigator.mediaDevices.getUserMedia(SOURCES[source]).catch((error) => {
    throw new Error(`Can't record from the ${source}. ${REFUSALS[error.name] ?? error.message}`);
  });
  const recorder = new MediaRecorder(stream, { audioBitsPerSecond: 192_000 });
  const video = panel.querySelector("video"), parts = [], began = new Date();
  const tick = () => (panel.querySelector("output").value = clock((Date.now() - began) / 1000));
  const timer = setInterval(tick, 250);
  const { promise: file, resolve } = Promise.withResolvers();
  recorder.addEventListener("dataavailable", ({ data }) => parts.push(data));
  recorder.addEventListener("stop", () => {
    for (const track of stream.getTracks()) track.stop();
    clearInterval(timer);
    video.srcObject = null;
    panel.hidden = true;
    const time = began.toLocaleString("sv").replaceAll(":", "."); // Swedish writes 2027-01-31 14:05:09
    resolve(new File(parts, `${source} ${time}.${parts[0]?.type.match(/\/(\w+)/)?.[1] ?? "webm"}`));
  });
  recorder.start();
  tick();
  video.hidden = source !== "camera";
  if (!video.hidden) Object.assign(video, { srcObject: stream, autoplay: true });
  panel.hidden = false;
  return { file, stop: () => recorder.stop() };
}
