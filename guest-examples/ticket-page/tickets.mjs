// The desk's data and rules. All of it is invented, and lives in memory.

/** A request that the desk turns down. */
export class Refusal extends Error {
  constructor(status, code, message) {
    super(message);
    Object.assign(this, { status, code });
  }
}

const MOST_REPLY_CHARACTERS = 4000;

const tickets = [
  ["support-one", 101, "high", "open", "Invoice shows the wrong currency", "We pay in euros, but March is in dollars."],
  ["support-one", 102, "normal", "open", "Export stops at 10,000 rows", "The CSV ends early, and no error is shown."],
  ["support-one", 103, "low", "open", "Cheap watches, today only", "Click here for an offer that you cannot miss."],
  ["support-one", 104, "normal", "closed", "Password reset mail is late", "Never mind, it has just arrived."],
  ["support-two", 201, "high", "open", "Webhook retries never stop", "One event has reached us 400 times."],
  ["support-two", 202, "low", "open", "Rename our workspace", "The setting is greyed out, even for the owner."],
].map(([owner, id, priority, status, subject, text]) => {
  const customer = `customer-${id}@example.com`;
  return { owner, id, priority, status, subject, customer, messages: [{ from: customer, text }] };
});

export const USERS = [...new Set(tickets.map(({ owner }) => owner))];

/** The ids of the replies that have been sent, each after its ticket's number. */
const sent = new Set();

const ownedBy = (user) => tickets.filter(({ owner }) => owner === user);

export function list(user) {
  return ownedBy(user).map(({ id, subject, customer, priority, status, messages }) => {
    return { id, subject, customer, priority, status, replies: messages.length - 1 };
  });
}

/** Another user's ticket looks like one that does not exist. */
export function read(user, id) {
  const ticket = ownedBy(user).find((candidate) => candidate.id === id);
  if (!ticket) throw new Refusal(404, "no_such_ticket", `You have no ticket ${id}.`);
  return ticket;
}

/** A reply that repeats the `replyId` of an earlier one is that reply, so a lost answer is safe to retry. */
export function reply(user, id, { text, close, replyId }) {
  const ticket = read(user, id);
  const key = typeof replyId === "string" && `${id} ${replyId}`;
  if (sent.has(key)) return ticket;
  if (ticket.status === "closed") throw new Refusal(409, "ticket_closed", `Ticket ${id} is closed to replies.`);
  if (typeof text !== "string" || !text.trim() || [...text].length > MOST_REPLY_CHARACTERS) {
    throw new Refusal(400, "bad_reply", `A reply has 1 to ${MOST_REPLY_CHARACTERS} characters, and is not blank.`);
  }
  ticket.messages.push({ from: user, text });
  if (key) sent.add(key);
  if (close === true) ticket.status = "closed";
  return ticket;
}

export function remove(user, id) {
  tickets.splice(tickets.indexOf(read(user, id)), 1);
  return { deleted: id };
}

export function statistics(user) {
  const all = list(user);
  const open = all.filter(({ status }) => status === "open");
  return {
    open: open.length,
    unanswered: open.filter(({ replies }) => replies === 0).length,
    closed: all.length - open.length,
    replies: all.reduce((sum, { replies }) => sum + replies, 0),
  };
}
