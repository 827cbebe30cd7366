// `node:events`.

import EventEmitter from "library:events";

export { EventEmitter };
export const { once } = EventEmitter;
export default EventEmitter;
