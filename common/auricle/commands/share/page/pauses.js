// Cutting a recording at its pauses, by the rules of auricle/inference/pauses.py. A test holds the two together.
// A span is [start, stop], in the detector's frames.

const RATE = 16000;
const HOP = 512;
const FRAME_SECONDS = HOP / RATE;
const BLOCK_FRAMES = 1000;
const CONTEXT_FRAMES = 64;
const CONTEXT_SAMPLES = 64; // the detector hears the end of each frame again with the next
const SURELY_SPEECH = 0.7;
const SURE_FRAMES = 5;
const PERHAPS_SPEECH = 0.3;
const NEAR_FRAMES = 62;
const MARGIN_SECONDS = 0.5;
const SHORTEST_PAUSE = 0.15;

/** The start and end of each piece, in seconds. `detect` gives the probability of speech for each row of samples. */
async function findPieces(samples, lengths, detect, onProgress) {
  const seconds = samples.length / RATE;
  const isOneClip = seconds <= lengths.usual_seconds;
  if (lengths.is_speech === false || (isOneClip && lengths.is_speech === null)) return [[0, seconds]];
  const { speech, isMuted } = await listen(samples, detect, onProgress);
  if (isOneClip) return sureFrames(speech).includes(true) ? [[0, seconds]] : [];
  const groups = groupRuns(speechRuns(speech), lengths.usual_seconds);
  const spans = withMargins(groups.map((group) => [group[0][0], group.at(-1)[1]]), isMuted);
  return spans.map(([start, stop]) => [start * FRAME_SECONDS, Math.min(seconds, stop * FRAME_SECONDS)]);
}

async function listen(samples, detect, onProgress) {
  const total = Math.ceil(samples.length / HOP);
  const speech = new Float32Array(total);
  for (let first = 0; first < total; first += BLOCK_FRAMES) {
    const lead = Math.min(first, CONTEXT_FRAMES);
    const count = lead + Math.min(BLOCK_FRAMES, total - first);
    const wave = new Float32Array(count * HOP);
    wave.set(samples.subarray((first - lead) * HOP, (first - lead + count) * HOP));
    speech.set((await detect(detectorRows(atOneLevel(wave)), count)).subarray(lead), first);
    onProgress(first / total);
  }
  return { speech, isMuted: Array.from(speech, (_, frame) => hasDigitalSilence(samples, frame)) };
}

/** The detector misses faint speech. */
function atOneLevel(wave) {
  const sorted = wave.map(Math.abs).sort();
  const gain = 0.5 / Math.max(sorted[Math.round(0.999 * (sorted.length - 1))], 1e-3);
  return wave.map((sample) => Math.max(-1, Math.min(1, gain * sample)));
}

function detectorRows(wave) {
  const width = CONTEXT_SAMPLES + HOP;
  const rows = new Float32Array((wave.length / HOP) * width);
  rows.set(wave.subarray(0, HOP), CONTEXT_SAMPLES);
  for (let frame = 1; frame * HOP < wave.length; frame++) {
    rows.set(wave.subarray(frame * HOP - CONTEXT_SAMPLES, (frame + 1) * HOP), frame * width);
  }
  return rows;
}

function hasDigitalSilence(samples, frame) {
  const size = HOP / 4;
  const quarters = [0, 1, 2, 3].map((at) => samples.subarray(frame * HOP + at * size, frame * HOP + (at + 1) * size));
  return quarters.some((quarter) => quarter.length === size && quarter.every((sample) => sample === 0));
}

function sureFrames(speech) {
  const reach = (SURE_FRAMES - 1) / 2;
  return Array.from(speech, (_, frame) => {
    const near = speech.subarray(Math.max(0, frame - reach), frame + reach + 1);
    return near.reduce((sum, each) => sum + each, 0) / SURE_FRAMES >= SURELY_SPEECH;
  });
}

function speechRuns(speech) {
  const isSure = sureFrames(speech);
  const runs = [];
  speech.forEach((probability, frame) => {
    if (probability < PERHAPS_SPEECH) return;
    if (runs.at(-1)?.[1] === frame) runs.at(-1)[1] = frame + 1;
    else runs.push([frame, frame + 1]);
  });
  return runs.filter(([start, stop]) => isSure.slice(Math.max(0, start - NEAR_FRAMES), stop + NEAR_FRAMES).includes(true));
}

/** A group is cut at its longest pause, while it is too long or that pause holds more than two margins. */
function groupRuns(runs, usualSeconds) {
  const groups = [];
  const waiting = runs.length ? [runs] : [];
  while (waiting.length) {
    const group = waiting.pop();
    const pauses = group.slice(1).map(([start], at) => start - group[at][1]);
    const longest = pauses.reduce((most, pause) => Math.max(most, pause), 0);
    const isTooLong = (group.at(-1)[1] - group[0][0]) * FRAME_SECONDS + 2 * MARGIN_SECONDS > usualSeconds;
    if (longest * FRAME_SECONDS < (isTooLong ? SHORTEST_PAUSE : 2 * MARGIN_SECONDS)) {
      groups.push(group);
      continue;
    }
    const places = pauses.flatMap((pause, at) => (pause === longest ? [at + 1] : []));
    const cut = places[Math.floor(places.length / 2)];
    waiting.push(group.slice(cut), group.slice(0, cut));
  }
  return groups;
}

/** Each takes at most half of a pause. Digital silence stays out, as it would set the level of the features. */
function withMargins(spans, isMuted) {
  const margin = Math.round(MARGIN_SECONDS / FRAME_SECONDS);
  const middles = spans.slice(1).map(([start], at) => Math.floor((spans[at][1] + start) / 2));
  const bounds = [0, ...middles, isMuted.length];
  return spans.flatMap((span, at) => {
    const start = Math.max(bounds[at], span[0] - margin);
    const muted = isMuted.slice(start, Math.min(bounds[at + 1], span[1] + margin));
    return muted.includes(false) ? [[start + muted.indexOf(false), start + muted.lastIndexOf(false) + 1]] : [];
  });
}
