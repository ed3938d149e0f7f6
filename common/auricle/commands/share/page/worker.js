// The recogniser. It runs in a worker, so that the page stays usable, and sends the lines of each piece as they come.

const LINE_PAUSE = 0.5; // seconds
const LONGEST_LINE = 15;
const LINE_MARGIN = 0.2; // a recogniser marks a moment inside each sound, so the speech begins earlier and ends later
const DETECTOR_STATE = 128;

onmessage = ({ data }) => transcribe(data).catch((error) => postMessage({ failure: String(error?.message ?? error) }));

async function transcribe({ settings, assets, samples, piecesDone }) {
  ort.env.wasm.numThreads = 1; // more would need a server
  ort.env.wasm.wasmBinary = assets.runtime;
  ort.env.wasm.wasmPaths = { mjs: `data:text/javascript,${encodeURIComponent(new TextDecoder().decode(assets.loader))}` };
  const detector = await ort.InferenceSession.create(assets.detector);
  const network = await ort.InferenceSession.create(assets.network);
  const decoder = new Decoder(settings, assets);

  const times = await findPieces(samples, settings.lengths, detectWith(detector), (share) => {
    postMessage({ stage: "Finding the pauses", share });
  });
  const perSecond = RATE / settings.hop;
  const total = Math.floor((samples.length - settings.shortest) / settings.hop) + 1;
  const pieces = times.map(([start, end]) => [Math.round(start * perSecond), Math.min(total, Math.round(end * perSecond))]);

  for (const [number, [start, stop]] of pieces.entries()) {
    if (number < piecesDone || stop <= start) continue;
    const words = [];
    for await (const word of decoder.stream(hear(network, samples, [start, stop], total, settings), start)) {
      words.push({ text: word.text, start: word.start / perSecond, end: word.stop / perSecond });
    }
    postMessage({ lines: toLines(words, [start / perSecond, stop / perSecond], settings.separator), piecesDone: number + 1 });
  }
  postMessage({ isDone: true });
}

function detectWith(detector) {
  const state = () => new ort.Tensor(new Float32Array(DETECTOR_STATE), [1, 1, DETECTOR_STATE]);
  return async (rows, count) => {
    const input = new ort.Tensor(rows, [count, rows.length / count]);
    return (await detector.run({ input, h: state(), c: state() })).speech_probs.data;
  };
}

/** A piece's frames, block by block. A long one goes in overlapping windows, as in auricle/inference/frames.py. */
async function* hear(network, samples, [first, last], total, { hop, windowFrames, contextFrames, tokens }) {
  for (let start = first, stop = first; stop < last; start += windowFrames - 2 * contextFrames) {
    postMessage({ stage: "Transcribing", share: start / total });
    stop = Math.min(last, start + windowFrames);
    const wave = samples.slice(start * hop, stop === total ? samples.length : (stop + 1) * hop);
    const { logits } = await network.run({ waveform: new ort.Tensor(wave, [1, wave.length]) });
    const frameAt = (_, at) => logits.data.slice(at * tokens.length, (at + 1) * tokens.length);
    const frames = Array.from({ length: stop - start }, frameAt);
    yield frames.slice(start === first ? 0 : contextFrames, stop === last ? frames.length : windowFrames - contextFrames);
  }
}

/** Each takes at most half of the pause on either side, and stays inside its piece. */
function toLines(words, [earliest, latest], separator) {
  const groups = groupAtPauses(words);
  const middles = groups.slice(1).map((group, at) => (groups[at].at(-1).end + group[0].start) / 2);
  const bounds = [earliest, ...middles, latest];
  return groups.map((group, at) => {
    const heard = group.map((word) => word.text).join(separator);
    const start = Math.max(bounds[at], group[0].start - LINE_MARGIN);
    const end = Math.min(bounds[at + 1], group.at(-1).end + LINE_MARGIN);
    return { start, end, words: group, heard, text: heard, isChecked: false };
  });
}

function groupAtPauses(words) {
  const groups = [];
  const waiting = words.length ? [words] : [];
  while (waiting.length) {
    const group = waiting.pop();
    const pauses = group.slice(1).map((word, at) => word.start - group[at].end);
    const longest = argmax(pauses);
    const isTooLong = group.at(-1).end - group[0].start > LONGEST_LINE - 2 * LINE_MARGIN;
    if (pauses.length && (isTooLong || pauses[longest] >= LINE_PAUSE)) {
      waiting.push(group.slice(longest + 1), group.slice(0, longest + 1));
    } else {
      groups.push(group);
    }
  }
  return groups;
}
