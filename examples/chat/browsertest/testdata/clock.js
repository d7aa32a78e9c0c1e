// Runs before the page's own scripts, and lets a test move the page's clock instead of waiting.
{
  const { now } = Date;
  const { setTimeout, clearTimeout } = window;
  const timers = new Map();
  let ahead = 0;

  Date.now = () => now() + ahead;

  window.setTimeout = (callback, ms) => {
    const run = () => {
      window.clearTimeout(id);
      callback();
    };
    const id = setTimeout(run, ms);
    timers.set(id, { run, due: Date.now() + ms });
    return id;
  };

  window.clearTimeout = (id) => {
    clearTimeout(id);
    timers.delete(id);
  };

  // skip moves the clock on, and runs the timers that were set and have fallen due.
  window.skip = (ms) => {
    ahead += ms;
    for (const [id, { run, due }] of [...timers]) if (due <= Date.now() && timers.has(id)) run();
  };
}
