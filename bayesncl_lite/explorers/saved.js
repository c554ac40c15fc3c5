// The copy of an explorer that needs no kernel: in a built page, and in a notebook that is opened again.

/** `live` is the class of the widget that this copy stands in for. It gives way as soon as that is drawn. */
function renderSaved(el, state, live) {
  const listeners = {}, started = Date.now(), note = el.firstElementChild;
  const model = {
    get: (key) => state[key],
    set(key, value) { state[key] = value; listeners[`change:${key}`]?.(); },
    on(event, listener) { listeners[event] = listener; },
    save_changes() {},
  };
  const widget = el.closest(".jp-OutputArea-child")?.previousElementSibling;
  let stop; // known once the copy is drawn
  (function watch() {
    const failed = widget?.textContent.startsWith("Error displaying widget"), waited = Date.now() - started;
    if (document.querySelector(`.${live} [data-explorer]`)) {
      stop?.();
      return el.remove();
    }
    // In JupyterLab the widget gets a moment to appear. With no kernel at all, it says "Loading" for ever.
    if (!stop && (!widget || failed || waited > 10_000)) {
      if (widget) note.textContent = "This is a saved copy. To connect it to Python, choose Run > Run All Cells.";
      else note.remove();
      stop = render({ el, model });
    }
    if (failed) widget.style.display = "none";
    else if (waited < 120_000) setTimeout(watch, 100);
  })();
}
