// Follows an attempt's output. It only ever sets text, so nothing in the output is markup.

const KEPT_LETTERS = 200_000;
/** Within this many pixels of the end, the pane stays at the end. */
const NEAR_THE_END = 24;
// eslint-disable-next-line no-control-regex -- a terminal's colours and moves begin with ESC
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]/g;

/** @typedef {{ offset: number, text: string, isCut: boolean, decoder: TextDecoder }} Progress */
/** @type {WeakMap<HTMLElement, Progress>} */
const progresses = new WeakMap();

/**
 * Adds what has been written since the last call.
 * @param {HTMLElement} pane
 * @param {(address: URL) => Promise<Response>} ask
 */
export async function follow(pane, ask) {
  const progress = progresses.get(pane) ?? {
    offset: 0,
    text: "",
    isCut: false,
    decoder: new TextDecoder(),
  };
  progresses.set(pane, progress);
  const address = new URL(pane.dataset.source ?? "", location.href);
  address.searchParams.set("offset", String(progress.offset));
  const answer = await ask(address);
  const bytes = await answer.arrayBuffer();
  if (bytes.byteLength === 0) return;

  const start = Number(answer.headers.get("dunlin-offset"));
  const hasGap = start > progress.offset;
  const text = (hasGap ? "" : progress.text) + progress.decoder.decode(bytes, { stream: true });
  progress.isCut ||= hasGap || text.length > KEPT_LETTERS;
  progress.text = text.slice(-KEPT_LETTERS);
  progress.offset = start + bytes.byteLength;

  const isAtTheEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < NEAR_THE_END;
  const note = progress.isCut ? "[This is only the end. `dunlin logs` prints it all.]\n" : "";
  pane.textContent = note + asOnTerminal(progress.text);
  if (isAtTheEnd) pane.scrollTop = pane.scrollHeight;
}

/**
 * Without colours, and with a progress bar's last state only.
 * @param {string} text
 */
function asOnTerminal(text) {
  const lines = text.replace(TERMINAL_CODES, "").split("\n");
  return lines.map((line) => line.split("\r").findLast((state) => state !== "") ?? "").join("\n");
}
