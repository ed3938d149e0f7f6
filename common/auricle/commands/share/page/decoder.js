// From logits to timed words, as in auricle/inference/beam_search.py and decoding.py. A test holds them together.
// Frames are arrays with a value for each token.

const IMPOSSIBLE = -100;
const SURELY_BLANK = Math.log(0.999);
const TOKENS_PER_FRAME = 10;
const BEAM_WIDTH = 20;
const FRAMES_AT_ONCE = 1500;

/** A sequence of tokens. All alignments of it share this object, and so find each other. */
class Spelling {
  longer = new Map();
  inBlank = {}; // with the object itself, its two keys in a beam

  constructor(gain, state) {
    this.gain = gain;
    this.state = state;
  }
}

class BeamSearch {
  constructor(settings, tables) {
    const model = settings.languageModel;
    const ngrams = new Ngrams(model.size, tables);
    this.scores = model.of_characters ? new CharacterScores(ngrams, model, settings.tokens) : new WordScores(ngrams, model);
    this.model = model;
    this.blank = settings.blank;
    this.mostGain = model.letters.map((letters) => Math.max(0, model.word_bonus) * countSpaces(letters));
  }

  /** The best token of each frame. */
  path(logits) {
    const frames = logits.map(logSoftmax);
    const isBlank = frames.map((frame) => frame[this.blank] > SURELY_BLANK);
    const heard = [...frames.keys()].filter((at) => !(isBlank[at] && isBlank[at - 1])); // one frame for a silence
    let beam = [{ score: 0, text: new Spelling(0, this.scores.start), token: this.blank, earlier: null }];
    for (const at of heard) beam = this.advance(beam, this.choices(frames[at]));
    const path = frames.map(() => this.blank);
    let hypothesis = this.best(beam);
    for (const at of heard.reverse()) {
      path[at] = hypothesis.token;
      hypothesis = hypothesis.earlier;
    }
    return path;
  }

  choices(frame) {
    const sounds = frame.map((sound) => Math.max(sound, IMPOSSIBLE));
    sounds[this.blank] -= this.model.blank_penalty;
    return [...sounds.entries()].sort((first, second) => second[1] - first[1]).slice(0, TOKENS_PER_FRAME);
  }

  advance(beam, choices) {
    const grown = new Map();
    let best = [];
    let floor = -Infinity; // what scores less has no place in the next beam
    for (const [token, sound] of choices) {
      const atBest = sound + this.mostGain[token];
      if (beam[0].score + atBest < floor) continue;
      for (const earlier of beam) {
        if (earlier.score + atBest < floor) break;
        const isWritten = token !== this.blank && token !== earlier.token;
        const text = isWritten ? this.extend(earlier.text, token) : earlier.text;
        const score = earlier.score + sound + (isWritten ? text.gain : 0);
        if (score >= floor) merge(grown, token === this.blank ? text.inBlank : text, { score, text, token, earlier });
      }
      best = bestFirst(grown).slice(0, this.model.beam_size);
      floor = Math.max(best[0].score - BEAM_WIDTH, best.length === this.model.beam_size ? best.at(-1).score : floor);
    }
    return best.filter(({ score }) => score >= floor);
  }

  extend(text, token) {
    if (!text.longer.has(token)) text.longer.set(token, new Spelling(...this.scores.add(text.state, token)));
    return text.longer.get(token);
  }

  best(beam) {
    const ended = new Map();
    for (const each of beam) merge(ended, each.text, { ...each, score: each.score + this.scores.finish(each.text.state) });
    return bestFirst(ended)[0];
  }
}

/** Two alignments of one text: their probabilities add up, and the likelier gives the times. */
function merge(hypotheses, key, hypothesis) {
  const rival = hypotheses.get(key);
  if (!rival) return hypotheses.set(key, hypothesis);
  const likelier = rival.score >= hypothesis.score ? rival : hypothesis;
  const score = likelier.score + Math.log1p(Math.exp(-Math.abs(rival.score - hypothesis.score)));
  return hypotheses.set(key, { ...likelier, score });
}

function bestFirst(hypotheses) {
  return [...hypotheses.values()].sort((first, second) => second.score - first.score);
}

function argmax(frame) {
  return frame.reduce((best, value, at) => (value > frame[best] ? at : best), 0);
}

function logSoftmax(frame) {
  const most = frame[argmax(frame)];
  const total = most + Math.log(frame.reduce((sum, value) => sum + Math.exp(value - most), 0));
  return frame.map((value) => value - total);
}

/** Words have a `text`, and the frames from `start` to `stop`. With no language model, decoding is greedy. */
class Decoder {
  constructor(settings, tables) {
    this.settings = settings;
    this.search = settings.languageModel ? new BeamSearch(settings, tables) : null;
  }

  /** The words of one piece, from its blocks of frames. Half a minute at a time, cut between words. */
  async *stream(blocks, offset) {
    let pending = [];
    for await (const block of blocks) {
      if (pending.length >= FRAMES_AT_ONCE) {
        const cut = this.lastGap(pending.map(argmax));
        yield* this.sentences(pending.splice(0, cut), offset);
        offset += cut;
      }
      pending = pending.concat(block);
    }
    yield* this.sentences(pending, offset);
  }

  /** After the last space, or with none, at the end of the longest run of blanks. */
  lastGap(best) {
    if (best.includes(this.settings.space)) return best.lastIndexOf(this.settings.space) + 1;
    const written = [-1, ...this.written(best), best.length];
    return written[argmax(written.slice(1).map((frame, at) => frame - written[at])) + 1] || best.length;
  }

  written(best) {
    return [...best.keys()].filter((frame) => best[frame] !== this.settings.blank);
  }

  /** No word spans a pause. A model that learnt from single sentences writes no space between two. */
  sentences(frames, offset) {
    const written = this.written(frames.map(argmax));
    const pauses = written.slice(1).map((frame, at) => [written[at], frame]);
    const long = pauses.filter(([before, after]) => after - before > this.settings.pauseFrames);
    const cuts = [0, ...long.map(([before, after]) => Math.floor((before + after + 1) / 2)), frames.length];
    return cuts.slice(1).flatMap((stop, at) => {
      const own = frames.slice(cuts[at], stop);
      return this.words(this.search ? this.search.path(own) : own.map(argmax), offset + cuts[at]);
    });
  }

  /** Merge repeats, then drop blanks. With no space among the tokens, each counts as a word. */
  words(path, offset) {
    const { blank, space, texts } = this.settings;
    const words = [];
    let isInsideWord = false;
    path.forEach((token, frame) => {
      if (token === space) isInsideWord = false;
      if (token === space || token === blank) return;
      if (token !== path[frame - 1]) {
        if (!isInsideWord) words.push({ text: "", start: offset + frame });
        words.at(-1).text += texts[token];
        isInsideWord = space !== null;
      }
      words.at(-1).stop = offset + frame + 1;
    });
    return words;
  }
}
