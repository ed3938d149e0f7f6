// Lines and their corrections, kept in this browser. It holds no audio.

const SAMPLED_BYTES = 2 ** 20;

/** A recording is known by its content, so it may be renamed or moved. */
async function fingerprint(file) {
  const parts = [0, 0.5, 1].map((share) => {
    const start = Math.floor(share * Math.max(0, file.size - SAMPLED_BYTES));
    return file.slice(start, start + SAMPLED_BYTES);
  });
  const digest = await crypto.subtle.digest("SHA-256", await new Blob([String(file.size), ...parts]).arrayBuffer());
  return Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Each line is a record of its own, so two tabs do not undo each other's corrections of other lines. */
class Store {
  /** With a browser that keeps nothing, the page still works, and `onFailure` warns of that. */
  constructor(onFailure) {
    this.onFailure = onFailure;
    this.database = new Promise((resolve, reject) => {
      const request = indexedDB.open("auricle-transcripts", 1);
      request.onupgradeneeded = () => {
        request.result.createObjectStore("recordings", { keyPath: "id" });
        request.result.createObjectStore("lines");
      };
      request.onsuccess = () => resolve(request.result);
      request.onerror = () => reject(request.error);
    });
  }

  /** The latest first. */
  async recordings() {
    const all = (await this.transact((recordings) => recordings.getAll())) ?? [];
    return all.sort((first, second) => second.opened - first.opened);
  }

  async lines(id) {
    return (await this.transact((_, lines) => lines.getAll(Store.linesOf(id)))) ?? [];
  }

  /** A line that is there already stays, as another tab may have corrected it. */
  saveRecording(recording, newLines = [], first = 0) {
    return this.transact((recordings, lines) => {
      recordings.put(recording);
      newLines.forEach((line, at) => {
        lines.add(line, [recording.id, first + at]).onerror = (event) => {
          if (event.target.error.name === "ConstraintError") event.preventDefault();
        };
      });
    });
  }

  saveLine(id, number, line) {
    return this.transact((_, lines) => lines.put(line, [id, number]));
  }

  forget(id) {
    return this.transact((recordings, lines) => {
      recordings.delete(id);
      lines.delete(Store.linesOf(id));
    });
  }

  static linesOf(id) {
    return IDBKeyRange.bound([id, 0], [id, Infinity]);
  }

  async transact(work) {
    try {
      const transaction = (await this.database).transaction(["recordings", "lines"], "readwrite");
      const request = work(transaction.objectStore("recordings"), transaction.objectStore("lines"));
      await new Promise((resolve, reject) => {
        transaction.oncomplete = resolve;
        transaction.onabort = () => reject(transaction.error);
      });
      return request?.result;
    } catch (error) {
      this.onFailure(error);
      return null;
    }
  }
}
