// The list of lines, each with its sound, its text and its tick.

class Editor {
  lines = [];
  player = null; // there is none until the recording has been chosen
  playing = null; // the button of the line that sounds

  /** `onChange` gets a line's number and the line. `onNoAudio` is called where there is nothing to play. */
  constructor(list, onChange, onNoAudio) {
    this.list = list;
    this.onChange = onChange;
    this.onNoAudio = onNoAudio;
  }

  show(lines, player) {
    this.stop();
    this.player = player;
    this.lines = [];
    this.list.replaceChildren();
    this.add(lines);
  }

  add(lines) {
    for (const line of lines) this.list.append(this.row(line, this.lines.push(line) - 1));
  }

  row(line, number) {
    const row = document.getElementById("line").content.firstElementChild.cloneNode(true);
    const [play, text, tick] = ["button", "textarea", "input"].map((tag) => row.querySelector(tag));
    const time = clock(line.start);
    play.textContent = time;
    play.ariaLabel = `Play the line at ${time}`;
    text.ariaLabel = `Text at ${time}`;
    text.value = line.text;
    tick.ariaLabel = `The line at ${time} is right`;
    tick.checked = line.isChecked;

    const refresh = () => {
      row.classList.toggle("changed", isChanged(line));
      row.classList.toggle("checked", line.isChecked);
      text.parentElement.dataset.text = line.text; // an unseen copy gives the box its height
    };
    const change = () => {
      line.text = text.value;
      line.isChecked = tick.checked;
      refresh();
      this.onChange(number, line);
    };
    refresh();
    text.oninput = change;
    tick.onchange = change;
    play.onclick = () => this.toggle(number);
    text.onkeydown = (event) => {
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return; // an input method uses both keys
      event.preventDefault();
      if (event.key === "Escape") return this.toggle(number);
      if (event.ctrlKey || event.metaKey) {
        tick.checked = true;
        change();
      }
      this.goTo(number + (event.shiftKey ? -1 : 1));
    };
    return row;
  }

  goTo(number) {
    const row = this.list.children[number];
    if (!row) return;
    row.querySelector("textarea").focus();
    this.stop();
    if (this.player) this.toggle(number);
  }

  toggle(number) {
    if (!this.player) return this.onNoAudio();
    const button = this.list.children[number].querySelector("button");
    const wasPlaying = this.playing === button;
    this.stop();
    if (wasPlaying) return;
    this.playing = button;
    button.ariaPressed = "true";
    this.player.play(this.lines[number].start, this.lines[number].end, () => this.stop());
  }

  stop() {
    this.player?.stop();
    if (this.playing) this.playing.ariaPressed = "false";
    this.playing = null;
  }
}

function isChanged(line) {
  return textOf(line).normalize() !== line.heard.normalize();
}

function clock(seconds) {
  const twoDigits = (number) => String(Math.floor(number)).padStart(2, "0");
  const minutes = seconds < 3600 ? Math.floor(seconds / 60) : `${Math.floor(seconds / 3600)}:${twoDigits((seconds / 60) % 60)}`;
  return `${minutes}:${twoDigits(seconds % 60)}`;
}
