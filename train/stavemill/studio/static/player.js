// Plays a piece. A long one is fetched a stretch at a time, each with the ring of its own notes, and these overlap.

import { button, clock, element, fetchChecked, showError, sleep, withNotice } from "./page.js";
import { synthesize } from "./synth.js";

const TAIL_SECONDS = 1;
const KEPT_SOUNDS = 4;

let context, speakers;
const sounds = new Map();

function wakeSpeakers() {
  if (!context) {
    context = new AudioContext();
    // A limiter, so that a full orchestra does not clip at a level that suits one flute.
    speakers = new DynamicsCompressorNode(context, { threshold: -2, knee: 0, ratio: 20 });
    speakers.connect(context.destination);
  }
  context.resume();
}

/** The studio sends FluidSynth's recording where it has one, and otherwise the notes. */
async function loadSound(path, signal) {
  if (!sounds.has(path)) {
    const response = await fetchChecked(path, { signal });
    const isNotes = response.headers.get("Content-Type") === "application/json";
    const sound = isNotes ? synthesize(await response.json()) : context.decodeAudioData(await response.arrayBuffer());
    sounds.set(path, await sound);
  }
  const sound = sounds.get(path);
  if (sounds.size > KEPT_SOUNDS) sounds.delete(sounds.keys().next().value);
  signal.throwIfAborted();
  return sound;
}

export class Player {
  position = 0;
  heardSeconds = 0;

  /** `soundPath(start, stop)` is where a stretch is, `gain(sound)` how loud to play it. */
  constructor({ seconds, stretchSeconds = seconds + TAIL_SECONDS, soundPath, gain, onMove }) {
    Object.assign(this, { seconds, stretchSeconds, soundPath, gain, onMove });
    this.button = button("Play", () => this.toggle(), { className: "play" });
    this.slider = element("input", { type: "range", max: seconds, step: "any", ariaLabel: "Position" });
    this.slider.oninput = () => this.seek(this.slider.valueAsNumber);
    this.time = element("span", { className: "time" });
    this.node = element("div", { className: "transport" }, this.button, this.slider, this.time);
    this.show();
  }

  toggle() {
    if (this.playing) this.pause();
    else this.play();
  }

  pause() {
    this.playing?.abort();
  }

  seek(seconds) {
    this.position = Math.max(0, Math.min(seconds, this.seconds));
    this.show();
    this.onMove(this);
    if (this.playing) this.play();
  }

  async play() {
    this.pause();
    wakeSpeakers();
    const playing = (this.playing = new AbortController());
    const { signal } = playing;
    this.button.textContent = "Pause";
    signal.addEventListener("abort", () => {
      this.playing = null;
      this.button.textContent = "Play";
    });
    const load = async (index) => {
      const start = index * this.stretchSeconds;
      return { start, sound: await loadSound(this.soundPath(start, start + this.stretchSeconds), signal) };
    };

    const first = Math.floor(this.position / this.stretchSeconds);
    // The stretch before holds the notes that still sound.
    const opening = Promise.all([first - 1, first].filter((index) => index >= 0).map(load));
    const isReady = await withNotice("Getting the sound ready…", () => opening, playing);
    if (!isReady) return playing.abort();
    const stretches = await opening;
    if (signal.aborted) return;
    const origin = context.currentTime - this.position;
    for (const stretch of stretches) this.schedule(stretch, origin, signal);
    this.follow(origin, signal);
    try {
      for (let index = first + 1; index * this.stretchSeconds < this.seconds; index++) {
        this.schedule(await load(index), origin, signal);
        await sleep(origin + index * this.stretchSeconds - context.currentTime);
      }
    } catch (error) {
      if (!signal.aborted) showError(error.message);
      playing.abort();
    }
  }

  schedule({ start, sound }, origin, signal) {
    const source = new AudioBufferSourceNode(context, { buffer: sound });
    source.connect(new GainNode(context, { gain: this.gain(sound) })).connect(speakers);
    source.start(Math.max(0, origin + start), Math.max(0, context.currentTime - origin - start));
    const stop = () => source.stop();
    signal.addEventListener("abort", stop);
    source.onended = () => signal.removeEventListener("abort", stop);
  }

  follow(origin, signal) {
    const timer = setInterval(() => {
      const now = context.currentTime - origin;
      const position = Math.min(now, this.seconds);
      this.heardSeconds += position - this.position;
      this.position = position;
      if (now > this.seconds + TAIL_SECONDS) {
        this.pause();
        this.position = 0;
      }
      this.show();
      this.onMove(this);
    }, 40);
    signal.addEventListener("abort", () => clearInterval(timer));
  }

  show() {
    this.slider.value = this.position;
    this.time.textContent = `${clock(this.position)} / ${clock(this.seconds)}`;
  }
}
