// The switch between light and dark. Until it is used, the page follows the system.

function setUpTheme() {
  const { dataset } = document.documentElement;
  const remembers = PLACE === "server"; // which has several pages
  if (remembers && localStorage.theme) dataset.theme = localStorage.theme;
  fill($("theme"), icon("theme")).onclick = () => {
    const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.theme = isDark ? "light" : "dark";
    if (remembers) localStorage.theme = dataset.theme;
  };
}
