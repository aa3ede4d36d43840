// The `onload` of a notebook's frame. A sandboxed page can't see the notebook, so this tells it the theme.
const tell = () => {
  for (let element = this.parentElement; element; element = element.parentElement) {
    const [red, green, blue, alpha = 1] = getComputedStyle(element).backgroundColor.match(/[\d.]+/g).map(Number);
    if (alpha < 0.5) continue;
    this.contentWindow?.postMessage(red + green + blue < 384 ? "dark" : "light", "*");
    return;
  }
};
tell();
// A notebook marks its new theme on one of these, and may load that theme's styles a moment later.
const observer = new MutationObserver(() => (this.isConnected ? setTimeout(tell, 300) : observer.disconnect()));
for (const element of [document.documentElement, document.body]) observer.observe(element, { attributes: true });
