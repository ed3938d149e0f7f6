// From a chosen file to its lines: reading, the worker, saving and downloads.

const byId = (id) => document.getElementById(id);
const settings = JSON.parse(byId("settings").textContent);
const store = new Store(() => (byId("unsaved").hidden = false));
const editor = new Editor(byId("lines"), saveCorrection, askForAudio);

let recording = null; // the one on show: id, name, opened, piecesDone and isDone
let job = new AbortController(); // opening another recording ends the work on this one

function saveCorrection(number, line) {
  store.saveLine(recording.id, number, line);
  showCounts();
}

function askForAudio() {
  say(`To listen, choose ${recording.name} again. Its corrections are kept.`);
  byId("file").focus();
}

function say(message, share = null) {
  if (byId("status").textContent !== message) byId("status").textContent = message;
  byId("progress").hidden = share === null;
  byId("progress").value = share ?? 0;
}

function showCounts() {
  const changed = editor.lines.filter(isChanged).length;
  const checked = editor.lines.filter((line) => line.isChecked && !isChanged(line)).length;
  const unfinished = recording.isDone ? "" : " so far";
  byId("counts").textContent = `Lines${unfinished}: ${editor.lines.length}. Changed: ${changed}. Right as they were: ${checked}.`;
}

function newJob() {
  job.abort();
  job = new AbortController();
  byId("failure").hidden = true;
  return job.signal;
}

async function show(chosen, player, signal) {
  const lines = await store.lines(chosen.id);
  signal.throwIfAborted();
  recording = { ...chosen, opened: Date.now() };
  editor.show(lines, player);
  byId("name").textContent = recording.name;
  byId("transcript").hidden = false;
  showCounts();
  await store.saveRecording(recording);
  await listSaved();
}

async function listSaved() {
  const others = (await store.recordings()).filter((each) => each.id !== recording?.id);
  const buttons = others.map((each) => {
    const button = document.createElement("button");
    button.dir = "auto";
    button.textContent = each.model === settings.model ? each.name : `${each.name} (by another recogniser)`;
    button.onclick = () => reopen(each);
    return button;
  });
  byId("saved").replaceChildren(...buttons);
  byId("earlier").hidden = !others.length;
}

async function reopen(saved) {
  await show(saved, null, newJob());
  const wish = saved.isDone ? "listen" : "listen, and to transcribe the rest";
  say(`Your work is kept. Choose the recording again to ${wish}.`);
}

async function openFile(file) {
  const signal = newJob();
  try {
    say("Reading the recording", 0);
    const id = `${settings.model} ${await fingerprint(file)}`;
    const samples = await readRecording(file, (share) => {
      signal.throwIfAborted();
      say("Reading the recording", share);
    });
    const saved = (await store.recordings()).find((each) => each.id === id);
    const fresh = { id, model: settings.model, piecesDone: 0, isDone: false };
    await show({ ...(saved ?? fresh), name: file.name }, new Player(samples), signal);
    if (!recording.isDone) await transcribe(samples, signal);
    say(editor.lines.length ? "Done. Listen to each line, and correct it." : "No speech was found in this recording.");
  } catch (error) {
    if (signal.aborted) return;
    say("");
    byId("failure").textContent = error.message;
    byId("failure").hidden = false;
  }
}

async function transcribe(samples, signal) {
  say("Starting the recogniser", 0);
  const assets = await unpackAssets();
  signal.throwIfAborted();
  const worker = new Worker(URL.createObjectURL(new Blob([assets.script, "\n", byId("worker").textContent])));
  worker.postMessage({ settings, assets, samples, piecesDone: recording.piecesDone }, [samples.buffer, ...Object.values(assets)]);
  await new Promise((resolve, reject) => {
    const fail = (why) => reject(new Error(`The recogniser stopped (${why}). Close other tabs, or try a newer browser.`));
    signal.onabort = () => reject(signal.reason);
    worker.onerror = (event) => fail(event.message);
    worker.onmessage = ({ data: { failure, stage, share, lines = [], ...news } }) => {
      if (failure) return fail(failure);
      if (stage) return say(stage, share);
      Object.assign(recording, news);
      store.saveRecording(recording, lines, editor.lines.length);
      editor.add(lines);
      showCounts();
      if (recording.isDone) resolve();
    };
  }).finally(() => worker.terminate());
}

/** The files inside this page, which are gzipped and then written in base64. */
async function unpackAssets() {
  const assets = {};
  for (const element of document.querySelectorAll("script[data-asset]")) {
    const text = atob(element.textContent);
    const bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    assets[element.dataset.asset] = await new Response(unpacked).arrayBuffer();
  }
  return assets;
}

byId("file").onchange = ({ target }) => {
  if (target.files.length) openFile(target.files[0]);
  target.value = ""; // or choosing the same file again would do nothing
};
document.ondragover = document.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  if (event.dataTransfer.files.length > 1) say("Drop one recording at a time.");
  else if (event.type === "drop") openFile(event.dataTransfer.files[0]);
};
for (const button of document.querySelectorAll("button[data-format]")) {
  button.onclick = () => download(button.dataset.format, recording.name, editor.lines);
}
byId("forget").onclick = async () => {
  if (!confirm(`Delete the lines and corrections of ${recording.name} from this browser?`)) return;
  newJob();
  editor.show([], null);
  byId("transcript").hidden = true;
  await store.forget(recording.id);
  recording = null;
  say("");
  byId("file").focus();
  await listSaved();
};

store.recordings().then(async (saved) => {
  const latest = saved.find((each) => each.model === settings.model);
  say("");
  await (latest ? reopen(latest) : listSaved());
  byId("file").disabled = false;
});
