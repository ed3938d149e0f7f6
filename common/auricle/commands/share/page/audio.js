// Reading a recording with the browser's own decoders, and playing parts of it.

const RATE = 16000;
const SHORTEST_SECONDS = 0.1;
const MOST_WAV_HOURS = 4;
const MOST_OTHER_HOURS = 1.5;
const MOST_OTHER_BYTES = 2e9;
const BLOCK_SECONDS = 60;
const HEAD_BYTES = 2 ** 20;

/** The mean of its channels, at `RATE`. */
async function readRecording(file, onProgress) {
  const layout = await wavLayout(file);
  const samples = layout ? await readWav(file, layout, onProgress) : await readWhole(file);
  if (samples.length < SHORTEST_SECONDS * RATE) throw new Error(`${file.name} is too short to hold speech.`);
  return samples;
}

/** A browser decodes a file all at once: 1.4 GB for an hour of stereo. So it gets a WAV file a minute at a time. */
async function readWav(file, { format, rate, frameBytes, offset, frames }, onProgress) {
  const seconds = frames / rate;
  if (seconds > 3600 * MOST_WAV_HOURS) throw new Error(`${file.name} is longer than ${MOST_WAV_HOURS} hours. Cut it into parts.`);
  const samples = new Float32Array(Math.floor(seconds * RATE));
  for (let second = 0; second < seconds; second += BLOCK_SECONDS) {
    const lead = Math.min(second, 1); // resampling blurs a block's edges
    const first = (second - lead) * rate;
    const last = Math.min(frames, (second + BLOCK_SECONDS + 1) * rate);
    const sound = file.slice(offset + first * frameBytes, offset + last * frameBytes);
    const body = new Blob(["WAVE", format, "data", Uint32Array.of(sound.size), sound]);
    const block = await decode(new Blob(["RIFF", Uint32Array.of(body.size), body]), file.name);
    const length = Math.min(BLOCK_SECONDS * RATE, samples.length - second * RATE);
    samples.set(block.subarray(lead * RATE, lead * RATE + length), second * RATE);
    onProgress(second / seconds);
  }
  return samples;
}

/** Where the samples of an uncompressed WAV file lie. Nothing for any other file. */
async function wavLayout(file) {
  const head = await file.slice(0, HEAD_BYTES).arrayBuffer();
  const view = new DataView(head);
  const tagAt = (at) => new TextDecoder().decode(head.slice(at, at + 4));
  if (tagAt(0) !== "RIFF" || tagAt(8) !== "WAVE") return null;
  let layout = null;
  for (let at = 12; at + 24 <= head.byteLength; ) {
    const size = view.getUint32(at + 4, true);
    const next = at + 8 + size + (size % 2);
    if (tagAt(at) === "fmt ") {
      const rate = view.getUint32(at + 12, true);
      const frameBytes = view.getUint16(at + 20, true);
      const isUncompressed = rate * frameBytes > 0 && view.getUint32(at + 16, true) === rate * frameBytes;
      layout = isUncompressed ? { format: head.slice(at, next), rate, frameBytes } : null;
    } else if (tagAt(at) === "data" && layout) {
      const bytes = Math.min(size || Infinity, file.size - at - 8); // a recorder that lost power leaves no size
      return { ...layout, offset: at + 8, frames: Math.floor(bytes / layout.frameBytes) };
    }
    at = next;
  }
  return null;
}

async function readWhole(file) {
  const seconds = await durationOf(file);
  if (file.size > MOST_OTHER_BYTES || (Number.isFinite(seconds) && seconds > 3600 * MOST_OTHER_HOURS)) {
    throw new Error(`${file.name} is over ${60 * MOST_OTHER_HOURS} minutes or 2 GB. Save it as WAV, or cut it into parts.`);
  }
  return decode(file, file.name);
}

function durationOf(file) {
  const audio = new Audio(URL.createObjectURL(file));
  return new Promise((resolve) => {
    audio.onloadedmetadata = audio.onerror = () => resolve(audio.duration);
  }).finally(() => URL.revokeObjectURL(audio.src));
}

async function decode(blob, name) {
  let sound;
  try {
    sound = await new OfflineAudioContext(1, 1, RATE).decodeAudioData(await blob.arrayBuffer());
  } catch {
    throw new Error(`This browser cannot read ${name} as sound. Save it as WAV, and choose that.`);
  }
  const mean = new Float32Array(sound.length);
  const channels = sound.numberOfChannels;
  for (let channel = 0; channel < channels; channel++) {
    const own = sound.getChannelData(channel);
    for (let at = 0; at < own.length; at++) mean[at] += own[at] / channels;
  }
  return mean;
}

/** It plays what the recogniser heard, as seeking in a compressed file is inexact. */
class Player {
  static context = null;
  source = null;

  constructor(samples) {
    this.samples = new Int16Array(samples.length);
    for (let at = 0; at < samples.length; at++) this.samples[at] = 32767 * Math.max(-1, Math.min(1, samples[at]));
  }

  play(start, end, onEnded) {
    this.stop();
    const context = (Player.context ??= new AudioContext());
    const part = this.samples.subarray(Math.round(start * RATE), Math.round(end * RATE));
    const buffer = new AudioBuffer({ length: part.length, sampleRate: RATE });
    buffer.copyToChannel(Float32Array.from(part, (sample) => sample / 32767), 0);
    this.source = new AudioBufferSourceNode(context, { buffer });
    this.source.onended = onEnded;
    this.source.connect(context.destination);
    this.source.start();
  }

  stop() {
    this.source?.disconnect();
    if (this.source) this.source.onended = null;
    this.source = null;
  }
}
