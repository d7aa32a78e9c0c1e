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

// fieldValue gives a time, to the minute, as a datetime-local field takes it.
export function fieldValue(time) {
  return new Date(time - new Date(time).getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}
