// Dates and times in the user's language and zone.

const format = (options) => {
  const formatter = new Intl.DateTimeFormat(undefined, options);
  return (time) => formatter.format(new Date(time));
};

const shortDate = format({ month: "short", day: "numeric" });
const longDate = format({ dateStyle: "full" });

export const clock = format({ timeStyle: "short" });
export const dateAndTime = format({ dateStyle: "medium", timeStyle: "short" });

const midnight = (time) => new Date(time).setHours(0, 0, 0, 0);
const daysAgo = (time) => Math.round((midnight(Date.now()) - midnight(time)) / 86_400_000);

export const day = (time) => ["Today", "Yesterday"][daysAgo(time)] ?? longDate(time);
export const recent = (time) => (daysAgo(time) === 0 ? clock(time) : shortDate(time));
export const upcoming = (time) => (daysAgo(time) === 0 ? clock(time) : dateAndTime(time));

export const hasExpired = ({ expiresAt }) => new Date(expiresAt) <= Date.now();

// nextChange returns when some messages will look different: at midnight, or when one of them expires.
export function nextChange(messages) {
  const expiries = messages.map(({ expiresAt }) => Date.parse(expiresAt)).filter((time) => time > Date.now());
  return Math.min(new Date(Date.now()).setHours(24, 0, 0, 0), ...expiries);
}

// fieldValue gives a time, to the minute, as a datetime-local field takes it.
export function fieldValue(time) {
  return new Date(time - new Date(time).getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}
