// The token comes after the # of a link, which no server or log sees, and leaves the address at once.

export const token = () => localStorage.token ?? "";

export function keepToken(text) {
  localStorage.token = text.trim().replace(/[^!-~]/g, "?");
}

function takeFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  keepToken(location.hash.slice("#token=".length));
  history.replaceState(null, "", "#/");
}

takeFromAddress();
addEventListener("hashchange", takeFromAddress);
