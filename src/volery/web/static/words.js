// All text of the page comes from a catalogue, and all figures from Intl.

export const LANGUAGES = { en: "English", hi: "हिन्दी" };

const wanted = [localStorage.language, ...navigator.languages].map((tag) => tag?.split("-")[0]);
export const language = wanted.find((tag) => tag in LANGUAGES) ?? "en";
const catalogue = await (await fetch(`/static/locales/${language}.json`)).json();

const numbers = (options) => new Intl.NumberFormat(language, options).format;
const dollars = { style: "currency", currency: "USD", currencyDisplay: "narrowSymbol" };
const [cents, fractions] = [2, 4].map((n) => numbers({ ...dollars, minimumFractionDigits: n }));
const dates = (options) => new Intl.DateTimeFormat(language, options).format;
const [dateAndTime, time] = [
  { dateStyle: "medium", timeStyle: "short" },
  { timeStyle: "medium" },
].map(dates);

export const count = numbers({ maximumFractionDigits: 1 });
export const money = (usd) =>
  usd == null ? "–" : usd >= 0.1 || !usd ? cents(usd) : fractions(usd);
const rounded = numbers({
  notation: "compact",
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
});

export function tokens(usage) {
  const total = (usage?.inputTokens ?? 0) + (usage?.outputTokens ?? 0);
  return total < 1e6 ? count(total) : rounded(total);
}

export const moment = (seconds) => dateAndTime(seconds * 1000);
export const clock = (seconds) => time(seconds * 1000);

/** A key that the catalogue lacks, as from a newer server, shows as its last part. */
export function t(key, values = {}) {
  const fill = (_, name) => (typeof values[name] === "number" ? count(values[name]) : values[name]);
  return (catalogue[key] ?? key.split(".").at(-1)).replace(/\{(\w+)\}/g, fill);
}

export function duration(seconds) {
  const [minutes, hours, days] = [60, 3600, 86_400].map((unit) =>
    Math.floor(Math.max(0, seconds) / unit),
  );
  if (days) return t("time.days", { days, hours: hours % 24 });
  if (hours) return t("time.hours", { hours, minutes: minutes % 60 });
  if (minutes) return t("time.minutes", { minutes, seconds: Math.floor(seconds % 60) });
  return t("time.seconds", { seconds: Math.max(0, seconds < 10 ? seconds : Math.floor(seconds)) });
}
