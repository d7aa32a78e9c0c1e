// The names of users and conversations, by the server's rules.

const namePattern = /^[\p{Ll}\p{Lm}\p{Lo}\p{Nd}][\p{Ll}\p{Lm}\p{Lo}\p{Nd}\p{M}._-]{0,23}$/u;

export const tidy = (name) => name.trim().toLowerCase().normalize();

// These two say what is wrong with a name, or return "".

export function nameProblem(name) {
  return namePattern.test(name) ? "" : "Use letters and digits, with . _ or - after the first.";
}

export function conversationProblem(name, user) {
  if (!/^[#@]/.test(name)) return "Start with # for a room or @ for a person.";
  return name === `@${user}` ? "That is you." : nameProblem(name.slice(1));
}

// nameIn returns the conversation that a URL's fragment names, or "".
export function nameIn(hash) {
  const [name = ""] = new URLSearchParams(hash.slice(1)).keys();
  return tidy(name).replace(/^(?=[^#@])/, "#");
}
