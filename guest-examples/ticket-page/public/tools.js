// What the page offers. Which of these are served, and which need approval, is up to policy.toml.

import { tool, ToolFailure } from "../../../sdk/page/toolcell-page.js";
import { Refusal } from "./api.js";

const ID = /** @type {const} */ ({ type: "integer", minimum: 1, description: "The ticket's number" });

/**
 * Passes the desk's refusals on to the agent. Any other exception stays in the page.
 * @param {unknown} error
 * @returns {never}
 */
function explain(error) {
  throw error instanceof Refusal ? new ToolFailure(error.code, error.message) : error;
}

/**
 * @param {import("./api.js").Desk} desk
 * @param {(what: string) => void} tell Tells the user what the agent did, or tried.
 */
export function toolsFor(desk, tell) {
  /**
   * @param {string} change Such as "delete ticket 101".
   * @returns {(error: unknown) => never}
   */
  const failedTo = (change) => (error) => {
    if (error instanceof Refusal) tell(`Could not ${change}. ${error.message}`);
    else tell(`A call to ${change} was cut off. It may have taken effect.`);
    explain(error);
  };

  return {
    list_tickets: tool({
      description: "Lists the user's support tickets: the open ones, unless `status` says otherwise.",
      inputSchema: {
        type: "object",
        properties: { status: { type: "string", enum: ["open", "closed", "all"] } },
        additionalProperties: false,
      },
      async run({ status = "open" }, { signal }) {
        const { tickets } = await desk.list(signal).catch(explain);
        return { tickets: tickets.filter((ticket) => status === "all" || ticket.status === status) };
      },
    }),

    read_ticket: tool({
      description: "Reads a ticket with all its messages.",
      inputSchema: { type: "object", properties: { id: ID }, required: ["id"], additionalProperties: false },
      run: ({ id }, { signal }) => desk.read(id, signal).catch(explain),
    }),

    get_statistics: tool({
      description: "Counts the user's open, unanswered and closed tickets, and the replies to them.",
      inputSchema: { type: "object", properties: {}, additionalProperties: false },
      run: (_, { signal }) => desk.statistics(signal).catch(explain),
    }),

    reply_to_ticket: tool({
      description: "Sends the customer a reply to an open ticket, in the user's name.",
      inputSchema: {
        type: "object",
        properties: {
          id: ID,
          text: { type: "string", minLength: 1, maxLength: 4000 },
          close: { type: "boolean", description: "Also closes the ticket" },
        },
        required: ["id", "text"],
        additionalProperties: false,
      },
      async run({ id, text, close }, { signal }) {
        const { status, messages } = await desk
          .reply(id, { text, close }, signal)
          .catch(failedTo(`reply to ticket ${id}`));
        tell(`Replied to ticket ${id}${close ? " and closed it" : ""}`);
        return { id, status, replies: messages.length - 1 };
      },
    }),

    delete_ticket: tool({
      description: "Deletes a ticket and its messages for good.",
      inputSchema: {
        type: "object",
        properties: { id: ID, reason: { type: "string", maxLength: 500, description: "Shown to the user" } },
        required: ["id"],
        additionalProperties: false,
      },
      async run({ id }, { signal }) {
        const outcome = await desk.remove(id, signal).catch(failedTo(`delete ticket ${id}`));
        tell(`Deleted ticket ${id}`);
        return outcome;
      },
    }),
  };
}
