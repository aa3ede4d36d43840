// The line between the tree and the details, which can be dragged or moved with the arrow keys.

function setUpDivider() {
  const divider = $("divider");
  const moveTo = (percent) => {
    divider.ariaValueNow = Math.round(Math.min(Math.max(percent, 25), 75));
    $("main").style.setProperty("--split", `${divider.ariaValueNow}%`);
  };
  divider.onpointerdown = (event) => {
    event.preventDefault(); // or dragging would select text
    divider.setPointerCapture(event.pointerId);
  };
  divider.onpointermove = (event) => {
    if (divider.hasPointerCapture(event.pointerId)) moveTo((100 * event.clientX) / $("main").clientWidth);
  };
  const moveBy = (change) => () => moveTo(Number(divider.ariaValueNow) + change);
  divider.onkeydown = (event) => actOnKey(event, { ArrowLeft: moveBy(-5), ArrowRight: moveBy(5) });
}
