// What a language model adds to a text's score with each token, as in auricle/inference/text_scores.py.

const UNKNOWN = 0;
const END = 2;
const NO_CONTEXT = 0;
const SENTENCE_START = 2;
const SPACE = "|";

/** The arrays of auricle/text/ngram_tables.py. A state is a row. */
class Ngrams {
  constructor(size, tables) {
    this.size = size;
    this.keys = new Float64Array(tables.keys);
    this.scores = new Float32Array(tables.scores);
    this.backoffs = new Float32Array(tables.backoffs);
    this.shorter = new Int32Array(tables.shorter);
  }

  /** The log10 probability of that entry, and the state after it. */
  score(state, entry) {
    for (let total = 0; ; state = this.shorter[state]) {
      const row = this.find(state * this.size + entry);
      if (row >= 0) return [total + this.scores[row], row];
      total += this.backoffs[state];
    }
  }

  find(key) {
    let low = 0;
    let high = this.keys.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.keys[middle] < key) low = middle + 1;
      else high = middle;
    }
    return this.keys[low] === key ? low : -1;
  }
}

class CharacterScores {
  start = SENTENCE_START;

  constructor(ngrams, model, tokens) {
    const numbers = new Map(model.numbers);
    this.ngrams = ngrams;
    this.weight = model.lm_weight * Math.LN10;
    this.bonuses = model.letters.map((letters) => model.word_bonus * countSpaces(letters));
    this.entries = tokens.map((token, at) => {
      const units = numbers.has(token) ? [token] : model.letters[at];
      return units.map((unit) => numbers.get(unit) ?? UNKNOWN);
    });
  }

  /** What the token gains, and the state after it. */
  add(state, token) {
    let gain = this.bonuses[token];
    for (const entry of this.entries[token]) {
      const [score, after] = this.ngrams.score(state, entry);
      gain += this.weight * score;
      state = after;
    }
    return [gain, state];
  }

  finish(state) {
    return this.weight * this.ngrams.score(state, END)[0];
  }
}

/** A state is the model's own, and the letters of the unfinished word, which pays for its likeliest ending. */
class WordScores {
  start = [SENTENCE_START, ""];

  constructor(ngrams, model) {
    this.ngrams = ngrams;
    this.model = model;
    this.numbers = new Map(model.numbers);
    this.weight = model.lm_weight * Math.LN10;
    this.unknownOffset = model.unknown_score - ngrams.score(NO_CONTEXT, UNKNOWN)[0];
    this.bestEndings = new Map();
    for (const [word, number] of this.numbers) {
      const [score] = ngrams.score(NO_CONTEXT, number);
      for (let length = 1; length <= word.length; length++) {
        const begun = word.slice(0, length);
        this.bestEndings.set(begun, Math.max(score, this.bestEndings.get(begun) ?? -Infinity));
      }
    }
  }

  add([context, begun], token) {
    let gain = -this.paid(begun);
    for (const letter of this.model.letters[token]) {
      const isSpace = letter === SPACE;
      if (begun && (isSpace || !this.bestEndings.has(begun + letter))) {
        const [score, after] = this.close(context, begun, isSpace);
        gain += score;
        context = after;
        begun = "";
      }
      if (!isSpace) begun += letter;
    }
    return [gain + this.paid(begun), [context, begun]];
  }

  finish([context, begun]) {
    const [gain, after] = begun ? this.close(context, begun, true) : [0, context];
    return gain - this.paid(begun) + this.weight * this.ngrams.score(after, END)[0];
  }

  close(context, letters, isWhole) {
    if (isWhole && this.numbers.has(letters)) {
      const [score, after] = this.ngrams.score(context, this.numbers.get(letters));
      return [this.weight * score + this.model.word_bonus, after];
    }
    const [score, after] = this.ngrams.score(context, UNKNOWN);
    return [this.weight * (score + this.unknownOffset), after];
  }

  paid(begun) {
    return begun ? this.weight * (this.bestEndings.get(begun) ?? this.model.unknown_score) : 0;
  }
}

function countSpaces(letters) {
  return letters.filter((letter) => letter === SPACE).length;
}
