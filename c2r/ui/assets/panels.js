// Runs once for each panel. Gradio supplies `element` and `trigger`, and updates the panel's HTML in place.

// Gradio finds the events by their names in quotes: "cancel", "show", "compare", "reuse" and "redo".
element.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-action]");
  if (button) trigger(button.dataset.action, { id: button.dataset.id });
});

// The video with controls leads the one beside it. Media events do not bubble, so they are captured.
function follow(event) {
  const [leader, follower] = [".leader", ".follower"].map((name) => element.querySelector(name));
  if (!leader || !follower || (event.target !== leader && event.type !== "loadeddata")) return;
  if (Math.abs(follower.currentTime - leader.currentTime) > (leader.paused ? 0.001 : 0.06)) {
    follower.currentTime = leader.currentTime;
  }
  follower.playbackRate = leader.playbackRate;
  if (leader.paused) follower.pause();
  else follower.play().catch(() => {}); // rejected if the take is replaced meanwhile
}
for (const type of ["loadeddata", "play", "pause", "seeked", "timeupdate"]) element.addEventListener(type, follow, true);

// Browsers play only muted videos unasked, and ignore the attribute `muted` on the clones that Gradio inserts.
element.addEventListener("loadstart", (event) => (event.target.muted = true), true);

// On a phone the panels lie below the form, so what is new in them is scrolled to.
let seen = new Set();
new MutationObserver(() => {
  const marked = [...element.querySelectorAll("[data-announce]")];
  const fresh = marked.find((one) => !seen.has(one.dataset.announce));
  const isTyping = document.activeElement.matches("textarea, input[type=text]");
  if (fresh && (!isTyping || fresh.matches(".error"))) fresh.scrollIntoView({ block: "nearest" });
  seen = new Set(marked.map((one) => one.dataset.announce));
}).observe(element, { childList: true, subtree: true, attributeFilter: ["data-announce"] });
