// Figures as text. One that does not exist yet is a dash.

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const orDash = (format) => (value) => (value == null ? "–" : format(value));
const plain = formatter({ maximumSignificantDigits: 4, roundingMode: "halfEven" });
const scientific = formatter({ notation: "scientific", maximumSignificantDigits: 3 });
const compact = formatter({ notation: "compact", maximumSignificantDigits: 4 });

export const whole = orDash(formatter({ maximumFractionDigits: 0 }));
export const percent = orDash(formatter({ style: "percent", maximumFractionDigits: 1 }));

export const number = orDash((value) => {
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-3)) return scientific(value);
  return size >= 1e4 ? compact(value) : plain(value);
});

export const count = (value) => (value < 1e7 ? whole(value) : number(value));

export const bytes = orDash((value) =>
  value >= 2 ** 30 ? `${(value / 2 ** 30).toFixed(2)} GiB` : `${(value / 2 ** 20).toFixed(1)} MiB`,
);

const UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];

/** In its two largest units. */
export const duration = orDash((seconds) => {
  const first = UNITS.findIndex(([, size]) => seconds >= size);
  if (first < 0) return "0 s";
  const parts = UNITS.slice(first, first + 2).map(([name, size]) => {
    const count = Math.floor(seconds / size);
    seconds -= count * size;
    return count && `${count} ${name}`;
  });
  return parts.filter(Boolean).join(" ");
});
