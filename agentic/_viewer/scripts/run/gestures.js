// Where on the screen a computer call clicks, drags or scrolls.

import { isObject, itemsOf, membersOf, textOf } from "#shared/json.js";

/** @import { MessagePart } from "#run/parts.js" */

/** @typedef {{ x: number, y: number }} Point */
/** @typedef {{ width: number, height: number }} Size */
/** @typedef {{ label: string, points: Point[], screen?: Size }} Gesture With no `screen`, points are in pixels. */

const POINTING = /click|tap|drag|move|scroll|hover|mouse|_at$/i;
/** Gemini's actions have these names, and count in thousandths of the screen. */
const IN_THOUSANDTHS = /^(?:(?:click|hover|scroll|type_text)_at|drag_and_drop)$/;

/**
 * Returns the gestures of a tool call, as OpenAI, Anthropic and Gemini write them. Most calls have none.
 * @param {MessagePart} call
 * @param {string | undefined} toolsJson The request's tools, of which one may give the size of the screen.
 * @returns {Gesture[]}
 */
export function gesturesOf(call, toolsJson) {
  const args = membersOf(call.json);
  const inner = args.get("actions") ?? args.get("action") ?? "";
  const actions = itemsOf(/^[[{]/.test(inner) ? inner : call.json).filter(isObject);
  return actions.map(membersOf).flatMap((action) => {
    const name = textOf(action.get("action") ?? action.get("type")) || call.name;
    const points = POINTING.test(name) ? pointsOf(action) : [];
    if (points.length === 0) return [];
    const label = `${name} at ${points.map(({ x, y }) => `${x}, ${y}`).join(" → ")}`;
    const screen = IN_THOUSANDTHS.test(name) ? { width: 1000, height: 1000 } : declaredScreen(toolsJson);
    return [{ label, points, screen }];
  });
}

/** @param {Map<string, string>} action */
function pointsOf(action) {
  const path = itemsOf(action.get("path")).map(membersOf);
  const pairs = [
    itemsOf(action.get("start_coordinate")),
    itemsOf(action.get("coordinate")),
    [action.get("x"), action.get("y")],
    [action.get("destination_x"), action.get("destination_y")],
    ...path.map((point) => [point.get("x"), point.get("y")]),
  ];
  const points = pairs.map(([x, y]) => ({ x: Number(x), y: Number(y) }));
  return points.filter(({ x, y }) => Number.isFinite(x) && Number.isFinite(y));
}

/** @param {string | undefined} toolsJson */
function declaredScreen(toolsJson) {
  const sizes = itemsOf(toolsJson)
    .map(membersOf)
    .map((tool) => ({
      width: Number(tool.get("display_width") ?? tool.get("display_width_px")),
      height: Number(tool.get("display_height") ?? tool.get("display_height_px")),
    }));
  return sizes.find(({ width, height }) => width > 0 && height > 0);
}
