// Keeps a page up to date for as long as its <main> says data-live.
(() => {
  const main = document.querySelector("main");
  const pause = 4000;
  const busy = () =>
    document.hidden || !getSelection().isCollapsed || document.activeElement.matches("input, textarea, select");

  // Changes only what differs, so that focus, scrolling and open details stay as they are.
  function update(old, fresh) {
    if (old.isEqualNode(fresh)) return;
    if (old.nodeType !== Node.ELEMENT_NODE || old.nodeName !== fresh.nodeName || old.id !== fresh.id) {
      old.replaceWith(fresh);
      return;
    }
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      if (name === "open") continue;
      if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
      else old.removeAttribute(name);
    }
    const children = [...fresh.childNodes];
    const ids = new Set(children.map((child) => child.id));
    for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
    children.forEach((child, i) => {
      const here = old.childNodes[i];
      if (!here) old.append(child);
      else if ((here.id || child.id) && here.id !== child.id) here.before(child);
      else update(here, child);
    });
    while (old.childNodes.length > children.length) old.lastChild.remove();
  }

  async function refresh() {
    if (!busy()) {
      try {
        const response = await fetch(location.href, { headers: { Accept: "text/html" } });
        if (response.redirected || response.status === 401) return;
        const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
        if (response.ok && fresh && !busy()) update(main, fresh);
      } catch {
        // The server may be restarting.
      }
    }
    if ("live" in main.dataset) setTimeout(refresh, pause);
  }
  setTimeout(refresh, pause);
})();
