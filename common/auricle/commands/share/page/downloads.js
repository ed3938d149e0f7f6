// The files that the page writes. ELAN's has the tiers of `transcribe`'s drafts, so training reads it.

const MACHINE = "Auricle (machine)";
const NOT_IN_XML = /[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|\p{Surrogate}/gu;

// Training learns nothing from talk.wav.srt until a person renames it. It would take all of talk.wav.txt for the truth.
const FORMATS = {
  eaf: { name: (recording) => `${stemOf(recording)}.eaf`, write: elanText },
  srt: { name: (recording) => `${recording}.srt`, write: subtitlesText },
  txt: { name: (recording) => `${stemOf(recording)}-draft.txt`, write: plainText },
};

function download(format, recording, lines) {
  const { name, write } = FORMATS[format];
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([write(lines, recording)], { type: "application/octet-stream" }));
  link.download = name(recording);
  link.click();
}

function stemOf(name) {
  return name.replace(/\.[^.]*$/, "");
}

function textOf(line) {
  return line.text.replace(NOT_IN_XML, " ").trim().replace(/[ \t\r\n]+/g, " ");
}

function plainText(lines) {
  return lines.filter(textOf).map((line) => `${textOf(line)}\n`).join("");
}

function subtitlesText(lines) {
  const time = (seconds) => new Date(Math.round(1000 * seconds)).toISOString().slice(11, 23).replace(".", ",");
  const withoutMarkup = (text) => text.replace(/<(\/?\w[^<>]*)>/g, "[$1]").replaceAll("-->", "→");
  const cue = (line, at) => `${at + 1}\n${time(line.start)} --> ${time(line.end)}\n${withoutMarkup(textOf(line))}\n\n`;
  return lines.filter(textOf).map(cue).join("");
}

/** The tier of words stays as the recogniser wrote it. That is how training knows which lines a person changed. */
function elanText(lines, recording) {
  const xml = document.implementation.createDocument(null, "ANNOTATION_DOCUMENT");
  const root = xml.documentElement;
  const add = (parent, tag, attributes = {}) => {
    const element = parent.appendChild(xml.createElement(tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    parent.append("\n");
    return element;
  };
  const schema = "http://www.mpi.nl/tools/elan/EAFv3.0.xsd";
  root.setAttributeNS("http://www.w3.org/2001/XMLSchema-instance", "xsi:noNamespaceSchemaLocation", schema);
  const about = { AUTHOR: "Auricle", DATE: new Date().toISOString(), FORMAT: "3.0", VERSION: "3.0" };
  for (const [name, value] of Object.entries(about)) root.setAttribute(name, value);

  add(add(root, "HEADER", { MEDIA_FILE: "", TIME_UNITS: "milliseconds" }), "MEDIA_DESCRIPTOR", {
    MEDIA_URL: `file:///${recording}`, // a page is not told the folder; ELAN then tries the relative one
    RELATIVE_MEDIA_URL: `./${recording}`,
    MIME_TYPE: /\.wav$/i.test(recording) ? "audio/x-wav" : "audio/*",
  });
  const timeOrder = add(root, "TIME_ORDER");
  const slots = [];
  const slot = (seconds) => `ts${slots.push({ TIME_SLOT_ID: `ts${slots.length + 1}`, TIME_VALUE: Math.round(1000 * seconds) })}`;
  const addTier = (name, attributes, annotations) => {
    const tier = add(root, "TIER", { TIER_ID: name, LINGUISTIC_TYPE_REF: name, ...attributes });
    for (const { start, end, text } of annotations) {
      const links = { TIME_SLOT_REF1: slot(start), TIME_SLOT_REF2: slot(end), ANNOTATION_ID: `a${slots.length / 2}` };
      add(add(add(tier, "ANNOTATION"), "ALIGNABLE_ANNOTATION", links), "ANNOTATION_VALUE").textContent = text;
    }
  };
  addTier("draft", { ANNOTATOR: MACHINE }, lines.map((line) => ({ ...line, text: textOf(line) })));
  addTier("draft-words", { ANNOTATOR: MACHINE, PARENT_REF: "draft" }, lines.flatMap((line) => line.words));
  addTier("draft-checked", {}, lines.filter((line) => line.isChecked).map((line) => ({ ...line, text: "checked" })));
  for (const each of slots.sort((first, second) => first.TIME_VALUE - second.TIME_VALUE)) add(timeOrder, "TIME_SLOT", each);

  add(root, "LINGUISTIC_TYPE", { LINGUISTIC_TYPE_ID: "draft", TIME_ALIGNABLE: true });
  add(root, "LINGUISTIC_TYPE", { LINGUISTIC_TYPE_ID: "draft-words", TIME_ALIGNABLE: true, CONSTRAINTS: "Included_In" });
  add(root, "LINGUISTIC_TYPE", { LINGUISTIC_TYPE_ID: "draft-checked", TIME_ALIGNABLE: true });
  add(root, "CONSTRAINT", { STEREOTYPE: "Included_In", DESCRIPTION: "Within the parent's time" });
  return `<?xml version="1.0" encoding="UTF-8"?>\n${new XMLSerializer().serializeToString(xml)}\n`;
}
