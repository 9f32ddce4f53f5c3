// Keeps a run's status up to date, and follows its log.
(() => {
  const status = document.getElementById("status");
  const pause = 1500;

  async function refresh() {
    try {
      if (!document.hidden) {
        const response = await fetch(status.dataset.source);
        if (response.redirected || response.status === 401 || response.status === 404) return;
        const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("status");
        if (fresh) show(fresh);
      }
    } catch {
      // The server may be restarting.
    }
    if (status.dataset.source) setTimeout(refresh, pause);
  }

  function show(fresh) {
    const selection = getSelection();
    if (!selection.isCollapsed && status.contains(selection.anchorNode)) return;
    [...fresh.children].forEach((part, i) => {
      const old = status.children[i];
      if (old.isEqualNode(part)) return;
      const focused = old.contains(document.activeElement) && document.activeElement.href;
      old.replaceWith(part);
      [...part.querySelectorAll("a")].find((a) => a.href === focused)?.focus({ preventScroll: true });
    });
    if (!fresh.dataset.source) delete status.dataset.source;
  }

  if (status.dataset.source) setTimeout(refresh, pause);
})();

(() => {
  const log = document.getElementById("log");
  if (!log?.dataset.source) return;
  const text = log.firstElementChild;
  const [earlier, note, follow] = ["earlier", "stream", "follow"].map((id) => document.getElementById(id));
  const maxLength = 400_000, maxPieces = 2000;
  let next = Number(log.dataset.next), length = text.textContent.length, stream = null, ended = false;
  let following = log.classList.replace("at-end", "followed"), top = 0;

  const atEnd = () => log.scrollHeight - log.scrollTop - log.clientHeight < 24;
  const toEnd = () => {
    log.scrollTop = log.scrollHeight;
    top = log.scrollTop;
  };
  const full = () => text.children.length > 1 && (length > maxLength || text.children.length > maxPieces);

  function open() {
    if (stream || ended || document.hidden) return;
    stream = new EventSource(`${log.dataset.source}?offset=${next}`);
    stream.onopen = () => (note.textContent = "Live");
    stream.onmessage = (event) => add(JSON.parse(event.data));
    // A browser gives up for good on a proxy's error, as while the server restarts.
    stream.onerror = () => {
      close("Reconnecting…");
      setTimeout(open, 3000);
    };
  }

  function close(why) {
    stream?.close();
    stream = null;
    note.textContent = why;
  }

  function add(chunk) {
    noteScroll();
    if (chunk.offset < next) {
      // The run has begun its log again.
      text.replaceChildren();
      length = 0;
      earlier.hidden = true;
    }
    if (chunk.text) {
      const piece = document.createElement("span");
      piece.textContent = chunk.text;
      piece.dataset.offset = chunk.offset;
      text.append(piece);
      length += chunk.text.length;
    }
    next = chunk.next;
    ended = chunk.ended;
    if (following) {
      trim();
      toEnd();
    }
    // What the reader is looking at is never dropped; the stream waits instead.
    if (ended) close("The log is complete.");
    else if (full()) close("Paused while you read.");
  }

  // Only scrolling up ends the following. The text also leaves the end when its box is resized.
  function noteScroll() {
    following = atEnd() || (following && log.scrollTop >= top);
    top = log.scrollTop;
    follow.hidden = following;
  }

  function trim() {
    if (!full()) return;
    while (full()) {
      length -= text.firstElementChild.textContent.length;
      text.firstElementChild.remove();
    }
    const link = earlier.querySelector("[rel=prev]");
    const url = new URL(link.href);
    url.searchParams.set("before", text.firstElementChild.dataset.offset);
    link.href = url;
    earlier.hidden = false;
  }

  if (following) toEnd();
  new ResizeObserver(() => following && toEnd()).observe(log);
  log.addEventListener("scroll", () => {
    noteScroll();
    if (following) open();
  });
  follow.addEventListener("click", () => {
    toEnd();
    log.focus();
  });
  // A browser has only six connections to a server, for all its tabs.
  document.addEventListener("visibilitychange", () => (document.hidden ? stream && close("") : open()));
  open();
})();
