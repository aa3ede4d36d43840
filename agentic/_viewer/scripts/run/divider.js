// The line between the tree and the details, which can be dragged or moved with the arrow keys.

import { byId, handleKey } from "#shared/dom.js";
import { clamp } from "#shared/numbers.js";

const MIN_PERCENT = 25;
const MAX_PERCENT = 75;
const PERCENT_PER_KEY = 5;

export function setUpDivider() {
  const divider = byId("divider");
  const main = byId("main");

  /** @param {number} percent The tree's share of the width. */
  function moveTo(percent) {
    const split = Math.round(clamp(percent, MIN_PERCENT, MAX_PERCENT));
    divider.ariaValueNow = String(split);
    main.style.setProperty("--split", `${split}%`);
  }

  divider.onpointerdown = (event) => {
    event.preventDefault(); // or dragging would select text
    divider.setPointerCapture(event.pointerId);
  };
  divider.onpointermove = (event) => {
    if (divider.hasPointerCapture(event.pointerId)) moveTo((100 * event.clientX) / main.clientWidth);
  };
  divider.onkeydown = (event) => {
    const split = Number(divider.ariaValueNow);
    handleKey(event, {
      ArrowLeft: () => moveTo(split - PERCENT_PER_KEY),
      ArrowRight: () => moveTo(split + PERCENT_PER_KEY),
    });
  };
}
