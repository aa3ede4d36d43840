// The switch between light and dark. Until it is used, the page follows the system or the notebook.

import { byId, fill, icon, PLACE } from "#shared/dom.js";

export function setUpTheme() {
  const { dataset } = document.documentElement;
  const isRemembered = PLACE === "server"; // only the server has several pages
  const remembered = isRemembered && localStorage.getItem("theme");
  if (remembered) dataset.theme = remembered;

  // templates/notebook-theme.js sends the notebook's theme. It holds until the notebook's theme changes.
  let notebookTheme = "";
  addEventListener("message", ({ source, data }) => {
    const isTheme = PLACE === "notebook" && source === parent && (data === "dark" || data === "light");
    if (!isTheme || data === notebookTheme) return;
    notebookTheme = data;
    dataset.theme = data;
  });

  const toggle = fill(byId("theme"), icon("theme"));
  toggle.onclick = () => {
    const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const current = dataset.theme ?? systemTheme;
    dataset.theme = current === "dark" ? "light" : "dark";
    if (isRemembered) localStorage.setItem("theme", dataset.theme);
  };
}
