// A large preview sends its progress ahead of itself, in comments.
"use strict";
document.addEventListener("htmx:beforeSend", ({ target, detail: { xhr } }) => {
  const busy = target.querySelector(".busy");
  if (!busy) return;
  const show = () => (busy.textContent = [...xhr.responseText.matchAll(/<!--(.*?)-->/gy)].at(-1)?.[1] ?? "Checking…");
  show();
  xhr.addEventListener("progress", show);
});
