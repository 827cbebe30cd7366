// An ordinary component, which knows nothing of its host. ComponentizeJS builds it for the world `pantry`.

import { get } from "wasi:config/store@0.2.0-draft";

export const greet = (name) => `Hello, ${name}!`;

export const setting = (key) => get(key);

export const stock = {
  restock: (item, howMany) => ({ ...item, amount: item.amount + (howMany ?? 1) }),

  take(item, amount) {
    if (amount > item.amount) throw `only ${item.amount} left`;
    return { ...item, amount: item.amount - amount };
  },

  measuredIn: (items, unit) => items.filter((item) => item.unit === unit).map((item) => item.name),

  tidy({ tag, val }) {
    if (tag === "lent-to") return { tag: "fridge" };
    return { tag: "shelf", val: tag === "shelf" ? val + 1 : 0 };
  },

  spell: (item) => `${item.amount} of ${item.name}, best before ${item.bestBefore ?? "never"}`,
};

/** ComponentizeJS 0.23 hands over an s64 as if it were unsigned. */
const signed = (bits) => BigInt.asIntN(64, bits);

export const numbers = {
  spread: (high, low) => [high + 1n, signed(low) - 1n],
  spell: (high, low) => `${high} ${signed(low)}`,
};
