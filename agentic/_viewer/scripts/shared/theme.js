// The switch between light and dark. Until it is used, the page follows the system.

import { byId, fill, icon, PLACE } from "#shared/dom.js";

export function setUpTheme() {
  const { dataset } = document.documentElement;
  const isRemembered = PLACE === "server"; // only the server has several pages
  const remembered = isRemembered && localStorage.getItem("theme");
  if (remembered) dataset.theme = remembered;

  const toggle = fill(byId("theme"), icon("theme"));
  toggle.onclick = () => {
    const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const current = dataset.theme ?? systemTheme;
    dataset.theme = current === "dark" ? "light" : "dark";
    if (isRemembered) localStorage.setItem("theme", dataset.theme);
  };
}
